// One translation unit, since the shared client is header-only and slow to compile.
#include <redraft/sdk/http/client.hpp>
#include <redraft/sdk/plugin.hpp>

#include "chat.hpp"
#include "images.hpp"

RD_PLUGIN(
    rd::component<rd::http::Client<openai::Chat>>("chat"),
    rd::component<rd::http::Client<openai::Images>>("images"))
