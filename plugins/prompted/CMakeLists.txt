file(GLOB sources CONFIGURE_DEPENDS *.cpp)
first_party_plugin(prompted
  SOURCES ${sources}
  LIBRARIES fmt::fmt nlohmann_json::nlohmann_json redraft_template PkgConfig::pcre2)
