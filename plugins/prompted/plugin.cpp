#include <redraft/sdk/plugin.hpp>

#include "thinker.hpp"
#include "verifier.hpp"

RD_PLUGIN(
    rd::component<prompted::Thinker>("thinker"), rd::component<prompted::Verifier>("verifier"))
