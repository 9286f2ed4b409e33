redraft_add_plugin(hazard MANIFEST plugin.toml FOLDER ${PROJECT_BINARY_DIR}/test_plugins
  SOURCES hazard.c)
