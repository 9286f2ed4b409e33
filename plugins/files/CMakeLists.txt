first_party_plugin(files
  SOURCES columns.cpp input_file.cpp json_rows.cpp pictures.cpp plugin.cpp
  LIBRARIES fmt::fmt nlohmann_json::nlohmann_json)
