add_test(NAME release COMMAND Python::Interpreter -B -m pytest ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(release PROPERTIES ENVIRONMENT "REDRAFT_BUILD=${PROJECT_BINARY_DIR}")
