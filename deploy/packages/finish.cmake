# CPack runs this on the staged tree, just before it packs it.
set(root ${CPACK_TEMPORARY_DIRECTORY})

function(follow_debian_policy)
  set(doc ${root}/usr/share/doc/gpukeel)
  string(TIMESTAMP date "%a, %d %b %Y %H:%M:%S +0000" UTC)
  file(WRITE ${doc}/changelog "gpukeel (${CPACK_PACKAGE_VERSION}) unstable; urgency=medium\n\n"
    "  * The changes are in CHANGELOG.md.\n\n -- ${CPACK_PACKAGE_CONTACT}  ${date}\n")
  string(TIMESTAMP year "%Y" UTC)
  file(WRITE ${doc}/copyright "Copyright ${year} the gpukeel authors.\n\n"
    "The libraries that are built in, and their terms, are listed in the folder bundled.\n")
  file(WRITE ${root}/usr/share/lintian/overrides/gpukeel
    "# One build serves every distribution.\ngpukeel: embedded-library *\n")

  file(GLOB pages ${root}/usr/share/man/*/*)
  execute_process(COMMAND gzip -9n ${doc}/changelog ${pages} COMMAND_ERROR_IS_FATAL ANY)
  file(RENAME ${root}/usr/share/zsh/site-functions ${root}/usr/share/zsh/vendor-completions)
endfunction()

function(follow_rpm_customs)
  file(GLOB libraries RELATIVE ${root}/usr/lib ${root}/usr/lib/libgpukeel.*)
  file(MAKE_DIRECTORY ${root}/usr/lib64)
  foreach(name ${libraries} pkgconfig)
    file(RENAME ${root}/usr/lib/${name} ${root}/usr/lib64/${name})
  endforeach()
  # The agent only watches, so it is enabled, unless a preset of the site's comes first.
  file(WRITE ${root}/usr/lib/systemd/system-preset/80-gpukeel.preset "enable gpukeeld.service\n")
endfunction()

if(CPACK_GENERATOR STREQUAL DEB)
  follow_debian_policy()
elseif(CPACK_GENERATOR STREQUAL RPM)
  follow_rpm_customs()
endif()
