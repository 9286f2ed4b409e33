add_test(NAME hub COMMAND Python::Interpreter -B -m pytest ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(hub PROPERTIES ENVIRONMENT
  "REDRAFT_BUILD=${PROJECT_BINARY_DIR};PARITY_DRIVER=$<TARGET_FILE:parity_driver>")
