# Compiling this is the test.
add_library(plain_c OBJECT headers.c)
target_link_libraries(plain_c PRIVATE redraft::plugin_api)

# Never built: the tests in end_to_end/ compile these as their authors would. They are listed so
# that clang-tidy knows their flags.
file(GLOB in_c CONFIGURE_DEPENDS faulty.c
  ${PROJECT_SOURCE_DIR}/examples/*/*.c ${PROJECT_SOURCE_DIR}/sdk/templates/roles/*/*.c)
file(GLOB in_cpp CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/*/*.cpp)
include(${PROJECT_SOURCE_DIR}/sdk/cmake/RedraftTorch.cmake)
add_library(linted_only OBJECT EXCLUDE_FROM_ALL ${in_c} ${in_cpp})
target_link_libraries(linted_only PRIVATE redraft::torch)
