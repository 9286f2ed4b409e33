add_test(NAME hosted COMMAND Python::Interpreter -B -m pytest ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(hosted PROPERTIES ENVIRONMENT "REDRAFT_BUILD=${PROJECT_BINARY_DIR}")
