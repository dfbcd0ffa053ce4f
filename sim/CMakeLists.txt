set(node_sources node/gpu.c node/kmsg.c node/node.c node/physics.c node/work.c)

add_library(sim-nvml MODULE ${node_sources}
  nvml/activity.c nvml/call.c nvml/events.c nvml/fields.c nvml/identity.c nvml/memory_errors.c nvml/nvlink.c
  nvml/power_profiles.c nvml/processes.c nvml/readings.c nvml/session.c nvml/settings.c
  nvml/values.c)
set_target_properties(sim-nvml PROPERTIES
  OUTPUT_NAME nvidia-ml SUFFIX .so.1
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib/gpukeel
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/nvml/exports.map)
target_include_directories(sim-nvml PRIVATE ${CMAKE_SOURCE_DIR})
target_link_libraries(sim-nvml PRIVATE m Threads::Threads ${CMAKE_DL_LIBS})
# Programs built without sanitizers load it too, and could not load their runtime that late.
target_compile_options(sim-nvml PRIVATE -fno-sanitize=all -fno-semantic-interposition)
target_link_options(sim-nvml PRIVATE -fno-sanitize=all LINKER:-z,defs
  LINKER:-soname,libnvidia-ml.so.1 LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/nvml/exports.map)

add_executable(gpukeel-sim ${node_sources}
  tool/benchmark.c tool/capture.c tool/create.c tool/fault.c tool/fault_kinds.c tool/host.c tool/lifecycle.c
  tool/load.c tool/main.c tool/pci.c tool/profiles.c tool/request.c tool/run.c tool/smi.c tool/tree.c
  tool/slice.c tool/tuning.c tool/xid.c)
target_include_directories(gpukeel-sim PRIVATE ${CMAKE_SOURCE_DIR})
target_link_libraries(gpukeel-sim PRIVATE base PkgConfig::expat Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(gpukeel-sim sim-nvml)
