first_party_plugin(ops
  SOURCES extract.cpp overlap.cpp plugin.cpp unicode.cpp
  LIBRARIES fmt::fmt redraft_template PkgConfig::pcre2 PkgConfig::utf8proc)
