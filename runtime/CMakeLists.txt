# Each folder uses only those before it; tests/end_to_end/test_layout.py holds them to that.
file(GLOB sources CONFIGURE_DEPENDS values/*.cpp config/*.cpp memory/*.cpp plugins/*.cpp)

add_library(redraft_runtime STATIC ${sources})
target_include_directories(redraft_runtime PUBLIC .)
target_link_libraries(redraft_runtime
  PUBLIC redraft::plugin_api fmt::fmt Threads::Threads
  PRIVATE Boost::filesystem nlohmann_json::nlohmann_json PkgConfig::sodium PkgConfig::vips SQLiteCpp
          tomlplusplus::tomlplusplus ${CMAKE_DL_LIBS})
