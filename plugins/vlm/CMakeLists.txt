include(${PROJECT_SOURCE_DIR}/sdk/cmake/RedraftTorch.cmake)

first_party_plugin(vlm
  SOURCES
    batching.cpp
    chat.cpp
    checkpoint/checkpoint.cpp
    checkpoint/http.cpp
    checkpoint/hub.cpp
    model/attention.cpp
    model/blueprint.cpp
    model/decoder.cpp
    model/layers.cpp
    model/model.cpp
    model/tower.cpp
    model/weights.cpp
    sampling/draw.cpp
    sampling/sampler.cpp
    text/bpe_tokenizer.cpp
    text/chat_format.cpp
    text/unicode.cpp
    text/word_tokenizer.cpp
    training/trainer.cpp
    vision/resample.cpp
    vision/tiling.cpp
  LIBRARIES
    redraft::torch CURL::libcurl fmt::fmt PkgConfig::pcre2 PkgConfig::sodium PkgConfig::utf8proc)
target_include_directories(vlm_plugin PRIVATE .)
