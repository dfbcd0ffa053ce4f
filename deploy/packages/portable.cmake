# The toolchain of `make packages`: conda-forge's gcc with glibc 2.28, and Debian's static libraries.
# GPUKEEL_ARCH is x86_64 or aarch64.
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES GPUKEEL_ARCH)
get_filename_component(tools ${CMAKE_CURRENT_LIST_DIR}/../../.tools ABSOLUTE)
set(gcc ${tools}/gcc-${GPUKEEL_ARCH})
set(GPUKEEL_BUNDLED ${tools}/bundled-${GPUKEEL_ARCH})

set(CMAKE_C_COMPILER ${gcc}/bin/${GPUKEEL_ARCH}-conda-linux-gnu-gcc)
if(NOT GPUKEEL_ARCH STREQUAL CMAKE_HOST_SYSTEM_PROCESSOR)
  set(CMAKE_SYSTEM_NAME Linux)
  set(CMAKE_SYSTEM_PROCESSOR ${GPUKEEL_ARCH})
  set(CMAKE_CROSSCOMPILING_EMULATOR qemu-${GPUKEEL_ARCH} -L ${gcc}/${GPUKEEL_ARCH}-conda-linux-gnu/sysroot)
endif()

# gcc's own specs, since conda's make every program search this machine's folders.
execute_process(COMMAND ${CMAKE_C_COMPILER} -dumpspecs OUTPUT_FILE ${CMAKE_BINARY_DIR}/gcc.specs)
set(CMAKE_C_FLAGS_INIT "-O2 -specs=${CMAKE_BINARY_DIR}/gcc.specs -ffile-prefix-map=${CMAKE_SOURCE_DIR}/=")
set(CMAKE_SKIP_RPATH ON)

set(libraries ${GPUKEEL_BUNDLED}/usr/lib/${GPUKEEL_ARCH}-linux-gnu)
set(ENV{PKG_CONFIG_SYSROOT_DIR} ${GPUKEEL_BUNDLED})
set(ENV{PKG_CONFIG_LIBDIR} ${libraries}/pkgconfig)
set(ENV{PKG_CONFIG_PATH} "")
set(CMAKE_C_STANDARD_INCLUDE_DIRECTORIES ${GPUKEEL_BUNDLED}/usr/include)
set(CMAKE_C_STANDARD_LIBRARIES "-L${libraries} -lm -ldl -lpthread")
set(GPUKEEL_DYGRAPHS ${GPUKEEL_BUNDLED}/usr/share/javascript/dygraphs/dygraph.min.js CACHE FILEPATH "")
