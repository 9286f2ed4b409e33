add_test(NAME end_to_end COMMAND Python::Interpreter -m pytest ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(end_to_end PROPERTIES
  ENVIRONMENT "REDRAFT_BUILD=${PROJECT_BINARY_DIR};CC=${CMAKE_C_COMPILER}")
