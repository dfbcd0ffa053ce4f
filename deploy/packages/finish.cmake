# CPack runs this on the staged tree, just before it packs it.
set(root ${CPACK_TEMPORARY_DIRECTORY})

# The libraries that a machine with no network may lack, and their terms. libcurl stays the
# system's, for its certificates and its security updates.
function(bundle_libraries)
  set(CMAKE_GET_RUNTIME_DEPENDENCIES_PLATFORM linux+elf)
  set(CMAKE_GET_RUNTIME_DEPENDENCIES_TOOL objdump)
  set(CMAKE_GET_RUNTIME_DEPENDENCIES_COMMAND ${CPACK_OBJDUMP_EXECUTABLE})
  set(bundled ${root}/lib/gpukeel/bundled)

  file(GLOB programs ${root}/bin/* ${root}/libexec/gpukeel/*)
  file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${programs} RESOLVED_DEPENDENCIES_VAR libraries
    PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|pthread|rt)\\.so" "^libcurl")
  file(MAKE_DIRECTORY ${bundled})
  foreach(library ${libraries})
    get_filename_component(name ${library} NAME)
    get_filename_component(file ${library} REALPATH)
    configure_file(${file} ${bundled}/${name} COPYONLY)

    execute_process(COMMAND dpkg-query --search */${name} OUTPUT_VARIABLE owner ERROR_QUIET)
    if(owner MATCHES "^([^:]+):")
      file(GLOB terms /usr/share/doc/${CMAKE_MATCH_1}/copyright)
      if(terms)
        configure_file(${terms} ${bundled}/${name}.copyright COPYONLY)
      endif()
    endif()
  endforeach()
endfunction()

function(follow_debian_policy)
  set(doc ${root}/usr/share/doc/gpukeel)
  string(TIMESTAMP date "%a, %d %b %Y %H:%M:%S +0000" UTC)
  file(WRITE ${doc}/changelog "gpukeel (${CPACK_PACKAGE_VERSION}) unstable; urgency=medium\n\n"
    "  * The changes are in the git history.\n\n -- ${CPACK_PACKAGE_CONTACT}  ${date}\n")
  string(TIMESTAMP year "%Y" UTC)
  file(WRITE ${doc}/copyright "Copyright ${year} the gpukeel authors.\n\n"
    "gpukeeld embeds dygraphs, whose terms are in dygraphs.copyright.\n")

  file(GLOB pages ${root}/usr/share/man/*/*)
  execute_process(COMMAND gzip -9n ${doc}/changelog ${pages} COMMAND_ERROR_IS_FATAL ANY)
  file(RENAME ${root}/usr/share/zsh/site-functions ${root}/usr/share/zsh/vendor-completions)
endfunction()

if(CPACK_GENERATOR STREQUAL TGZ)
  bundle_libraries()
elseif(CPACK_GENERATOR STREQUAL DEB)
  follow_debian_policy()
endif()
