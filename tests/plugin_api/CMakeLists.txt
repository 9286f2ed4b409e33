# Compiling these is the test. The example is here so that the linters see it.
add_library(plain_c OBJECT headers.c ${PROJECT_SOURCE_DIR}/examples/c_reward/brevity.c)
target_link_libraries(plain_c PRIVATE redraft::plugin_api)
