// Low-rank adapters, and the folder that PEFT keeps them in.
#pragma once

#include "model/weights.hpp"

namespace vlm {

/// What PEFT's files put before a layer's name.
constexpr std::string_view peft_prefix = "base_model.model.";

/// The adapter that the option `adapter` names, or else a new one as `lora` describes it, which
/// changes nothing yet. Absent without either.
std::optional<Lora> starting_lora(
    const ModelConfig& config, const rd::Record& options, uint64_t seed);

/// `base` names the checkpoint that it adapts.
void write_adapter(const Lora& lora, const std::string& base, const std::filesystem::path& folder);

/// The weight called `name`, with its adapter folded in if it has one.
at::Tensor merged_weight(const Lora& lora, const std::string& name, const at::Tensor& weight);

}  // namespace vlm
