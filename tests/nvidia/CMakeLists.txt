file(GLOB sources CONFIGURE_DEPENDS stand_in/*.c ${CMAKE_SOURCE_DIR}/sim/node/*.c)
add_library(stand-in MODULE ${sources})
set_target_properties(stand-in PROPERTIES C_VISIBILITY_PRESET hidden)
target_include_directories(stand-in PRIVATE ${CMAKE_SOURCE_DIR} ${CMAKE_SOURCE_DIR}/src)
target_link_libraries(stand-in PRIVATE m Threads::Threads ${CMAKE_DL_LIBS})
# It is loaded into nvidia-smi too, which has no sanitizer's runtime.
target_compile_options(stand-in PRIVATE -fno-sanitize=all -U_FORTIFY_SOURCE)
# Its own calls of open() must not go back to the probe's.
target_link_options(stand-in PRIVATE -fno-sanitize=all LINKER:-Bsymbolic-functions)
