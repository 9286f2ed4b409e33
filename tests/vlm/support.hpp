// A model small enough to make in every test, and short ways to call it.
#pragma once

#include "support/trainable.hpp"

namespace redraft::testing {

/// The words take the ids 0 to 5. A picture is four tokens.
inline std::string tiny() {
  return R"(
[config]
vocabulary = ["solve", "a", "b", "c", "U", "D"]
text = { layers = 2, width = 32, heads = 2, feed_forward = 48, rope_theta = 100, context = 40 }
vision = { layers = 1, width = 16, heads = 2, feed_forward = 24, image_size = 8, patch_size = 4 }
)";
}

constexpr int64_t end_token = 6;
constexpr int64_t image_token = 7;

inline std::string lora() {
  return "lora = { rank = 2, alpha = 4 }\n";
}

inline Record ask(const List& content) {
  return {{"messages", List{Record{{"role", "user"}, {"content", content}}}}};
}

/// A prompt of six tokens.
inline Record maze(uint64_t seed) {
  return ask({picture(seed), "solve"});
}

inline Record demonstration(const Record& input, const std::string& reply) {
  return {{"input", input}, {"target", Record{{"content", List{reply}}}}};
}

inline Record rollout_of(const Record& input, const List& tokens) {
  return {{"input", input}, {"rollout", Record{{"tokens", tokens}}}};
}

class Chat : public Trainable {
 public:
  explicit Chat(
      const std::string& options = "", uint64_t seed = 0, int threads = 1, size_t budget = 0)
      : Trainable("vlm/chat", options + "\n" + tiny(), seed, threads, budget) {}

  Numbers logits(const Record& input, uint32_t flags = 0) {
    const CallMode how = mode("details = true\nmax_tokens = 1", flags);
    return numbers(call({input}, how).front().output["details"]["logits"]);
  }
};

}  // namespace redraft::testing
