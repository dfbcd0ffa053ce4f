add_library(rig STATIC rig.c)
target_include_directories(rig PUBLIC . ../unit)
target_link_libraries(rig PUBLIC unit_helpers)
target_link_options(rig INTERFACE LINKER:--wrap=clock_now,--wrap=clock_steady_ms)
