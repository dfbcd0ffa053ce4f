# Puts the page's files into the agent, as the table that src/agent/page.h declares.

find_file(GPUKEEL_DYGRAPHS dygraph.min.js PATHS /usr/share/javascript/dygraphs NO_DEFAULT_PATH
          DOC "dygraph.min.js of dygraphs 2, or OFF for a page without charts")
set(dygraphs ${GPUKEEL_DYGRAPHS})
if(NOT dygraphs)
  message(WARNING "Without dygraphs the web page has no charts. "
                  "Install libjs-dygraphs, or pass -DGPUKEEL_DYGRAPHS=PATH/dygraph.min.js.")
  set(dygraphs ${CMAKE_CURRENT_BINARY_DIR}/no-dygraphs.js)
  file(CONFIGURE OUTPUT ${dygraphs} CONTENT "// This agent was built without dygraphs.\n")
endif()

function(embed name file)
  string(MAKE_C_IDENTIFIER page_${name} symbol)
  string(APPEND contents "EMBED(${symbol}, \"${file}\")\n")
  string(APPEND rows "    {\"${name}\", ${symbol}, ${symbol}_end},\n")
  set(contents "${contents}" PARENT_SCOPE)
  set(rows "${rows}" PARENT_SCOPE)
endfunction()

file(GLOB files CONFIGURE_DEPENDS *.html *.css *.js *.svg)
foreach(file ${files})
  get_filename_component(name ${file} NAME)
  embed(${name} ${file})
endforeach()
embed(dygraph.js ${dygraphs})

configure_file(page_files.c.in page_files.c @ONLY)
add_library(page_files STATIC ${CMAKE_CURRENT_BINARY_DIR}/page_files.c)
target_link_libraries(page_files PRIVATE base)
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/page_files.c
                            PROPERTIES OBJECT_DEPENDS "${files};${dygraphs}")
# ccache does not see the files that the assembler includes.
set_target_properties(page_files PROPERTIES C_COMPILER_LAUNCHER "")
