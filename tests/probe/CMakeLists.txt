redraft_add_plugin(probe MANIFEST plugin.toml FOLDER ${PROJECT_BINARY_DIR}/test_plugins
  SOURCES probe.cpp)
