first_party_plugin(prompted
  SOURCES
    editor.cpp
    json_reply.cpp
    judge.cpp
    pattern.cpp
    plugin.cpp
    prompt.cpp
    score.cpp
    thinker.cpp
    verifier.cpp
    vote.cpp
  LIBRARIES fmt::fmt nlohmann_json::nlohmann_json pantor::inja PkgConfig::pcre2)
