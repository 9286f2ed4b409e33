add_test(NAME serving COMMAND Python::Interpreter -B -m pytest ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(serving PROPERTIES ENVIRONMENT "REDRAFT_BUILD=${PROJECT_BINARY_DIR}")
