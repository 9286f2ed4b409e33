redraft_test(sdk
  SOURCES component_test.cpp http_test.cpp hub_test.cpp
  LIBRARIES redraft::sdk CURL::libcurl nlohmann_json::nlohmann_json PkgConfig::sodium)
