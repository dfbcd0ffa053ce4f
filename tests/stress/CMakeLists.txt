add_executable(soak soak.c)
target_link_libraries(soak PRIVATE rig)
set_target_properties(soak PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
