// The planner of flow/editor: see memory.h.
#include <numeric>
#include <redraft/sdk/plugin.hpp>

#include "architecture.hpp"

namespace flow {
namespace {

constexpr int64_t number_bytes = sizeof(float);

class Planner final : public rd::Component {
 public:
  explicit Planner(const rd::Setup& setup)
      : sizes_(Architecture::of(setup.options)),
        patches_(sizes_.settings.max_patches),
        batch_tokens_(setup.options["batch_tokens"].integer()) {
    for (const auto& [name, shape] : sizes_.parameters()) {
      weights_ += std::accumulate(shape.begin(), shape.end(), number_bytes, std::multiplies());
    }
  }

  void call(rd::Call& call) override {
    call.for_each([&](const rd::Item& item) {
      const bool training = item.input["training"].boolean();
      const int64_t steps = call.sampling()["steps"].integer();
      const int64_t gradients = training ? weights_ : 0;
      const int64_t copies = item.input["reference"].boolean() ? 5 : 4;  // One may lag.
      return rd::Record{
          {"weights", weights_},
          {"training_state", copies * weights_},
          {"working", gradients + activations(item.input["items"].integer(), steps, training)},
          {"least_working", gradients},
          {"advice", "give the model a lower batch_tokens or max_patches"}};
    });
  }

 private:
  /// For pictures of the largest size allowed.
  int64_t activations(int64_t items, int64_t steps, bool training) const {
    const int64_t item_tokens = patches_ * (training ? steps : 2) + sizes_.max_words;
    const int64_t tokens =
        std::clamp(batch_tokens_, item_tokens, std::max<int64_t>(items, 1) * item_tokens);
    const int64_t in_layer = 9 * sizes_.width + sizes_.feed_forward + 2 * sizes_.heads * patches_;
    const int64_t layers_held =
        training ? std::max(sizes_.encoder_layers, sizes_.denoiser_layers) : 1;
    const int64_t in_pixels = (8 + (training ? 0 : steps)) * sizes_.patch_values();
    return number_bytes * tokens * (layers_held * in_layer + in_pixels);
  }

  Architecture sizes_;
  int64_t patches_;
  int64_t batch_tokens_;
  int64_t weights_ = 0;
};

}  // namespace
}  // namespace flow

RD_PLUGIN(rd::component<flow::Planner>("editor"))
