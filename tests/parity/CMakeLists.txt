add_executable(parity_driver driver.cpp)
target_compile_options(parity_driver PRIVATE -O0)
target_link_libraries(parity_driver PRIVATE
  redraft_test_support redraft::sdk dlpack::dlpack nlohmann_json::nlohmann_json)
add_dependencies(parity_driver vlm_plugin)

add_test(NAME parity COMMAND Python::Interpreter -B -m pytest ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(parity PROPERTIES ENVIRONMENT "PARITY_DRIVER=$<TARGET_FILE:parity_driver>")
