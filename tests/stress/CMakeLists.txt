add_executable(soak soak.c)
target_link_libraries(soak PRIVATE rig)
set_target_properties(soak PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_dependencies(soak life) # test_lives.py plays its lives with the real programs
