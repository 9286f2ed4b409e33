first_party_plugin(photos
  SOURCES collection.cpp objects.cpp plugin.cpp view.cpp
  LIBRARIES fmt::fmt nlohmann_json::nlohmann_json simdutf::simdutf PkgConfig::sodium PkgConfig::vips)
