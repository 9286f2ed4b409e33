#include "network.hpp"

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/embedding.h>
#include <ATen/ops/full.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/tensor.h>

namespace flow {
namespace {

/// Coordinates count in this many patches, whatever the picture's size.
constexpr double coordinate_unit = 8;

/// Each patch's row and column: [patches, 2].
at::Tensor coordinates(const Canvas& canvas, at::Device device) {
  const at::Tensor patch = at::arange(canvas.patches(), at::device(device).dtype(at::kLong));
  return at::stack({patch.div(canvas.columns(), "floor"), patch.remainder(canvas.columns())}, 1);
}

/// [prompts, the most words], filled up with -1.
at::Tensor padded_words(const std::vector<Prompt>& prompts) {
  size_t longest = 0;
  for (const Prompt& prompt : prompts) {
    longest = std::max(longest, prompt.words.size());
  }
  std::vector<int64_t> words;
  for (const Prompt& prompt : prompts) {
    words.insert(words.end(), prompt.words.begin(), prompt.words.end());
    words.insert(words.end(), longest - prompt.words.size(), -1);
  }
  return at::tensor(words).view({std::ssize(prompts), static_cast<int64_t>(longest)});
}

}  // namespace

Context Context::select(const std::vector<int64_t>& places) const {
  const at::Tensor index = at::tensor(places).to(states.device());
  return {canvas, sources.index_select(0, index), states.index_select(0, index)};
}

Network::Layout Network::lay_out(const Canvas& canvas, int64_t words) const {
  constexpr int64_t reach = Architecture::reach;
  const at::Tensor places = coordinates(canvas, device());
  const at::Tensor offsets = places.sub(places.unsqueeze(1)).clamp_(-reach, reach).add_(reach);
  const int64_t tokens = canvas.patches() + words;
  const at::Tensor all = at::full({tokens, tokens}, Architecture::relations - 1, places.options());
  all.slice(0, 0, canvas.patches())
      .slice(1, 0, canvas.patches())
      .copy_(offsets.select(2, 1).add(offsets.select(2, 0), 2 * reach + 1));
  return {all.view({1, -1}).expand({sizes_.heads, -1})};
}

at::Tensor Network::linear(const std::string& name, const at::Tensor& input) const {
  return at::linear(input, weights_.at(name + ".weight"), weights_.at(name + ".bias"));
}

at::Tensor Network::norm(const std::string& name, const at::Tensor& input) const {
  return at::layer_norm(
      input, {sizes_.width}, weights_.at(name + ".gain"), weights_.at(name + ".bias"));
}

// By hand, as LibTorch's fused attention on the CPU gives a bias no gradient.
at::Tensor Network::attend(
    const std::string& block, const at::Tensor& input, const Layout& layout) const {
  const int64_t tokens = input.size(1);
  const int64_t head_width = sizes_.width / sizes_.heads;
  const std::vector<at::Tensor> qkv = linear(block + ".qkv", input)
                                          .view({-1, tokens, 3, sizes_.heads, head_width})
                                          .permute({2, 0, 3, 1, 4})
                                          .unbind();
  at::Tensor bias =
      weights_.at(block + ".relations").gather(1, layout.relations).view({-1, tokens, tokens});
  if (layout.padding.defined()) {
    bias = bias.add(layout.padding);
  }
  const at::Tensor scores = bias.add(qkv[0].matmul(qkv[1].mT()), 1 / std::sqrt(head_width));
  return linear(block + ".mix", scores.softmax(-1).matmul(qkv[2]).transpose(1, 2).flatten(2));
}

at::Tensor Network::run(
    const std::string& stack, int64_t layers, at::Tensor states, const Layout& layout) const {
  for (int64_t layer = 0; layer < layers; ++layer) {
    const std::string block = stack + "." + std::to_string(layer);
    states = states.add(attend(block, norm(block + ".attention_norm", states), layout));
    const at::Tensor inner = linear(block + ".up", norm(block + ".feed_norm", states)).relu();
    states = states.add(linear(block + ".down", inner));
  }
  return states;
}

Context Network::encode(const std::vector<Prompt>& prompts) const {
  const Canvas& canvas = prompts.front().canvas;
  std::vector<at::Tensor> pictures;
  std::ranges::transform(prompts, std::back_inserter(pictures), &Prompt::source);
  const at::Tensor sources = at::stack(pictures).to(device());
  const at::Tensor places = linear("place", coordinates(canvas, device()).div(coordinate_unit));

  const at::Tensor words = padded_words(prompts);
  const at::Tensor text = at::embedding(weights_.at("words.table"), words.clamp_min(0).to(device()))
                              .add(weights_.at("positions.table").slice(0, 0, words.size(1)));
  Layout layout = lay_out(canvas, words.size(1));
  if (const at::Tensor is_padding = words.lt(0); is_padding.any().item<bool>()) {
    const at::Tensor padding = at::full({words.size(0), canvas.patches() + words.size(1)}, 0.0);
    padding.slice(1, canvas.patches()).masked_fill_(is_padding, -HUGE_VAL);
    layout.padding = padding.view({words.size(0), 1, 1, -1}).to(device());
  }

  at::Tensor seen = sources;
  if (prompts.front().source_noise.defined()) {
    std::ranges::transform(prompts, pictures.begin(), &Prompt::source_noise);
    seen = sources.add(at::stack(pictures).to(device()));
  }
  const at::Tensor tokens = at::cat({linear("source", seen).add(places), text}, 1);
  const at::Tensor states = run("encoder", sizes_.encoder_layers, tokens, layout);
  return {canvas, sources, states.slice(1, 0, canvas.patches())};
}

// The denoiser sees and predicts only the change from the source, so an untrained editor copies its
// picture, and none needs to be as wide as a patch in order to pass the noise through.
at::Tensor Network::velocity(
    const Context& context, const at::Tensor& latents, const at::Tensor& sigmas) const {
  const at::Tensor signal = sigmas.neg().add_(1);
  const at::Tensor least_squares_gain = signal.div(signal.square().add_(sigmas.square()));
  const at::Tensor change = latents.addcmul(context.sources, signal, -1).mul_(least_squares_gain);
  const at::Tensor features = at::cat({change, sigmas.expand({-1, change.size(1), 1})}, 2);

  const at::Tensor tokens = context.states.add(linear("latent", features));
  const at::Tensor states =
      run("denoiser", sizes_.denoiser_layers, tokens, lay_out(context.canvas, 0));
  const at::Tensor picture = context.sources.add(linear("head", norm("head_norm", states)));
  return latents.sub(picture).div(sigmas);
}

}  // namespace flow
