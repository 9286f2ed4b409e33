first_party_plugin(prompted
  SOURCES json_reply.cpp plugin.cpp prompt.cpp thinker.cpp verifier.cpp
  LIBRARIES nlohmann_json::nlohmann_json pantor::inja)
