file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(life ${sources})
target_include_directories(life PRIVATE ../unit)
target_link_libraries(life PRIVATE unit_helpers)
target_link_options(life PRIVATE LINKER:--wrap=clock_gettime,--wrap=event_add,--wrap=log_line)
set_target_properties(life PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# A thousand lives, in parts so that they run side by side. Sanitizers and emulators are too slow.
set(lives 250)
if(GPUKEEL_SANITIZE OR CMAKE_CROSSCOMPILING)
  set(lives 25)
endif()
foreach(seed 1 251 501 751)
  add_test(NAME lives_from_${seed} COMMAND life --seed ${seed} --lives ${lives})
endforeach()

# Rarer lives that once failed. Their numbers hold for as long as the tables do.
foreach(seed 1172 1673 1772 2055 2083 2160 2966 3303 10842 10877 11803)
  add_test(NAME life_${seed} COMMAND life --seed ${seed})
endforeach()
add_dependencies(unit-tests life)
