first_party_plugin(advantages SOURCES formulas.cpp plugin.cpp LIBRARIES fmt::fmt)
