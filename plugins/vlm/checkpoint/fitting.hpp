// A model's sizes and limits as the component's options leave them. Nothing here needs LibTorch,
// so the planner shares it.
#pragma once

#include <redraft/sdk/component.hpp>

#include "model/config.hpp"

namespace vlm {

/// Whether the model is to be started from `config`. Refuses both that and `checkpoint`, or
/// neither.
bool starts_from_scratch(const rd::Record& options);

/// From the option `config`, and already fitted.
ModelConfig scratch_config(const rd::Setup& setup);

/// A checkpoint's sizes, changed by the user's options.
ModelConfig fitted(ModelConfig config, const rd::Setup& setup);

inline constexpr const char* quantize_needs_lora =
    "`quantize` freezes its weights; add lora = { rank = 16, alpha = 32 }, or remove `quantize`";

}  // namespace vlm
