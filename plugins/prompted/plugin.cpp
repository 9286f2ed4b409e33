#include <redraft/sdk/plugin.hpp>

#include "answer.hpp"
#include "editor.hpp"
#include "form.hpp"
#include "judge.hpp"
#include "pairwise.hpp"
#include "thinker.hpp"
#include "verifier.hpp"

RD_PLUGIN(
    rd::component<prompted::Thinker>("thinker"),
    rd::component<prompted::Verifier>("verifier"),
    rd::component<prompted::Judge>("judge"),
    rd::component<prompted::Pairwise>("pairwise"),
    rd::component<prompted::Editor>("editor"),
    rd::component<prompted::Form>("form"),
    rd::component<prompted::Answer>("answer"))
