#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/meshgrid.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/upsample_bilinear2d.h>

#include <map>
#include <redraft/sdk/host.hpp>

#include "model/tower.hpp"

namespace vlm {
namespace {

constexpr int64_t channels = 3;
constexpr double norm_epsilon = 1e-6;

std::string in_tower(const std::string& name) {
  return "model.visual." + name;
}

/// Adjacent windows of one size, which attend as one batch with no mask.
struct WindowRun {
  int64_t windows;
  int64_t patches;  ///< In each.
};

struct Windows {
  std::vector<int64_t> order;  ///< The tokens, window by window.
  std::vector<WindowRun> runs;
};

/// Squares of `side` tokens, and smaller windows at the right and the bottom.
Windows cut_windows(Size tokens, int side, int64_t patches_per_token) {
  std::map<int64_t, std::vector<int64_t>> by_size;
  for (int64_t top = 0; top < tokens.height; top += side) {
    for (int64_t left = 0; left < tokens.width; left += side) {
      const int64_t bottom = std::min<int64_t>(top + side, tokens.height);
      const int64_t right = std::min<int64_t>(left + side, tokens.width);
      std::vector<int64_t>& members = by_size[(bottom - top) * (right - left)];
      for (int64_t row = top; row < bottom; ++row) {
        for (int64_t column = left; column < right; ++column) {
          members.push_back(row * tokens.width + column);
        }
      }
    }
  }
  Windows windows;
  for (const auto& [size, members] : by_size) {
    windows.order.insert(windows.order.end(), members.begin(), members.end());
    windows.runs.push_back({std::ssize(members) / size, size * patches_per_token});
  }
  return windows;
}

class QwenTower final : public Tower {
 public:
  QwenTower(const ModelConfig& model, const WeightSource& source)
      : config_(std::get<QwenTowerConfig>(model.tower)), execution_(model.execution) {
    const int64_t width = config_.width;
    const int64_t patch = config_.patching.patch_size;
    patch_weight_ = source.weight(
        in_tower("patch_embed.proj.weight"),
        {width, channels, config_.patching.frames, patch, patch},
        {});
    if (config_.is_qwen3) {
      const int64_t positions = config_.table_side * config_.table_side;
      patch_bias_ = source.weight(in_tower("patch_embed.proj.bias"), {width}, {});
      table_ = source.weight(in_tower("pos_embed.weight"), {positions, width}, {});
    }
    for (int64_t i = 0; i < config_.layers; ++i) {
      layers_.push_back(make_layer(source, in_tower("blocks." + std::to_string(i))));
    }
    mergers_.push_back(make_merger(source, in_tower("merger"), width, model.decoder.width));
    for (size_t i = 0; i < config_.taps.size(); ++i) {
      const std::string name = in_tower("deepstack_merger_list." + std::to_string(i));
      mergers_.push_back(make_merger(source, name, token_width(), model.decoder.width));
    }
  }

  at::Tensor pixels(std::span<const rd::Image> images) const override {
    std::vector<at::Tensor> parts;
    for (const rd::Image& image : images) {
      parts.push_back(by_token(patches(image, at::kCPU)).flatten(0, 1));
    }
    return at::cat(parts);
  }

  at::Tensor forward(std::span<const rd::Image> images) const override {
    std::vector<at::Tensor> parts;
    for (const rd::Image& image : images) {
      parts.push_back(encode(image));
    }
    return at::cat(parts);
  }

 private:
  struct Layer {
    Block attention_norm;
    Linear query_key_value;
    Linear output;
    Block feed_forward_norm;
    Block feed_forward;
  };

  int64_t patches_per_token() const {
    return int64_t{config_.patching.merge_size} * config_.patching.merge_size;
  }

  int64_t token_width() const { return config_.width * patches_per_token(); }

  Block make_norm(const WeightSource& source, const std::string& name, int64_t width) const {
    if (config_.is_qwen3) {
      return LayerNorm(source, name, width, norm_epsilon);
    }
    return RmsNorm(source, name, width, norm_epsilon);
  }

  Block make_feed_forward(const WeightSource& source, const std::string& name) const {
    const int64_t width = config_.width;
    const int64_t inner = config_.feed_forward;
    if (config_.is_qwen3) {
      const Linear up = Linear::biased(source, name + ".linear_fc1", width, inner);
      const Linear down = Linear::biased(source, name + ".linear_fc2", inner, width);
      return [=](const at::Tensor& x) { return down(gelu_tanh(up(x))); };
    }
    const Linear gate = Linear::biased(source, name + ".gate_proj", width, inner);
    const Linear up = Linear::biased(source, name + ".up_proj", width, inner);
    const Linear down = Linear::biased(source, name + ".down_proj", inner, width);
    // A GPU's fast products need rows of a multiple of 16 bytes, which Qwen2.5's 3,420 are not.
    const int64_t more = execution_.bf16 && !execution_.on_cpu ? (8 - inner % 8) % 8 : 0;
    if (more > 0) {
      return [=](const at::Tensor& x) {
        return down.padded(more, 0)(swiglu(gate.padded(0, more)(x), up.padded(0, more)(x)));
      };
    }
    return [=](const at::Tensor& x) { return down(swiglu(gate(x), up(x))); };
  }

  Layer make_layer(const WeightSource& source, const std::string& name) const {
    const int64_t width = config_.width;
    return {
        make_norm(source, name + ".norm1", width),
        Linear::biased(source, name + ".attn.qkv", width, 3 * width),
        Linear::biased(source, name + ".attn.proj", width, width),
        make_norm(source, name + ".norm2", width),
        make_feed_forward(source, name + ".mlp")};
  }

  /// Joins each token's patches. `norm_width` is a patch's to normalise before that, or a token's.
  Block make_merger(
      const WeightSource& source,
      const std::string& name,
      int64_t norm_width,
      int64_t outputs) const {
    const bool qwen3 = config_.is_qwen3;
    const int64_t width = token_width();
    const Block norm = make_norm(source, name + (qwen3 ? ".norm" : ".ln_q"), norm_width);
    const Linear up =
        Linear::biased(source, name + (qwen3 ? ".linear_fc1" : ".mlp.0"), width, width);
    const Linear down =
        Linear::biased(source, name + (qwen3 ? ".linear_fc2" : ".mlp.2"), width, outputs);
    return [=](const at::Tensor& x) {
      return down(at::gelu(up(norm(x.view({-1, norm_width})).view({-1, width}))));
    };
  }

  /// [rows, columns, channels, frames, y, x].
  at::Tensor patches(const rd::Image& image, at::Device device) const {
    const Patching& patching = config_.patching;
    const Size tokens = patching.tokens(image);
    const Size size{tokens.width * patching.token_side(), tokens.height * patching.token_side()};
    const rd::Image resized = resample(image, size, Filter::bicubic);
    const at::Tensor levels = at::from_blob(
        const_cast<uint8_t*>(resized.pixels().data()),
        {size.height, size.width, channels},
        at::kByte);
    const at::Tensor mean = to_tensor(patching.mean, device);
    const at::Tensor deviation = to_tensor(patching.deviation, device);
    const at::Tensor normalised = (upload(levels, device).to(at::kFloat) / 255 - mean) / deviation;
    const int64_t patch = patching.patch_size;
    return normalised.unfold(0, patch, patch)
        .unfold(1, patch, patch)
        .unsqueeze(3)
        .expand({-1, -1, -1, patching.frames, -1, -1});
  }

  /// [rows of patches, columns of patches, ...] to [tokens, a token's patches, the rest].
  at::Tensor by_token(const at::Tensor& grid) const {
    const int64_t merge = config_.patching.merge_size;
    const int64_t tokens = grid.size(0) * grid.size(1) / patches_per_token();
    return grid.unflatten(1, {-1, merge})
        .unflatten(0, {-1, merge})
        .transpose(1, 2)
        .reshape({tokens, patches_per_token(), -1});
  }

  /// [rows, columns, width]: the table, stretched from corner to corner.
  at::Tensor learnt_positions(int64_t rows, int64_t columns, const at::Tensor& x) const {
    const at::Tensor table =
        like(table_, x).to(at::kFloat).t().unflatten(1, {config_.table_side, -1}).unsqueeze(0);
    // On CUDA its gradient is summed in no fixed order.
    const bool on_cpu = table.requires_grad() && at::GradMode::is_enabled();
    const at::Tensor stretched = at::upsample_bilinear2d(
        on_cpu ? table.cpu() : table, {rows, columns}, /*align_corners=*/true);
    return like(stretched[0].permute({1, 2, 0}), x).to(x.device());
  }

  /// [rows, columns, half a head]: the first half turns by the row, and the second by the column.
  at::Tensor angles(int64_t rows, int64_t columns) const {
    const at::Tensor places = at::stack(
        at::meshgrid({at::arange(rows, at::kFloat), at::arange(columns, at::kFloat)}, "ij"), 2);
    const int64_t half_head = config_.width / config_.heads / 2;
    return (places.unsqueeze(3) * rotary_frequencies(config_.rope_theta, half_head)).flatten(2);
  }

  at::Tensor run_layer(
      const Layer& layer,
      const at::Tensor& x,
      const Rotation& rotate,
      const std::vector<WindowRun>& runs) const {
    const at::Tensor all =
        layer.query_key_value(layer.attention_norm(x)).view({x.size(0), 3, config_.heads, -1});
    const at::Tensor queries = like(rotate(all.select(1, 0)), x);
    const at::Tensor keys = like(rotate(all.select(1, 1)), x);
    const at::Tensor values = all.select(1, 2);
    std::vector<at::Tensor> mixed;
    int64_t first = 0;
    for (const WindowRun& run : runs) {
      const int64_t count = run.windows * run.patches;
      mixed.push_back(window_attention(
          queries.narrow(0, first, count),
          keys.narrow(0, first, count),
          values.narrow(0, first, count),
          run.patches));
      first += count;
    }
    const at::Tensor attended = layer.output(at::cat(mixed), x);
    return attended + layer.feed_forward(layer.feed_forward_norm(attended));
  }

  at::Tensor encode(const rd::Image& image) const {
    const Size tokens = config_.patching.tokens(image);
    const int side = config_.is_qwen3 ? std::max(tokens.width, tokens.height) : config_.window_side;
    const Windows windows = cut_windows(tokens, side, patches_per_token());
    const at::Device device = patch_weight_.device();
    const at::Tensor order = to_tensor(windows.order, device);
    const auto by_window = [&](const at::Tensor& grid) {
      return by_token(grid).index_select(0, order).flatten(0, 1);
    };

    const at::Tensor grid = patches(image, device);
    at::Tensor x = by_window(grid).to(scalar_type(execution_));
    x = at::linear(x, like(patch_weight_, x).flatten(1), like(patch_bias_, x));
    if (config_.is_qwen3) {
      x = x + by_window(learnt_positions(grid.size(0), grid.size(1), x));
    }
    const Rotation rotate =
        Rotation::by(by_window(upload(angles(grid.size(0), grid.size(1)), device)));
    const std::vector<WindowRun> whole{{1, x.size(0)}};

    std::vector<at::Tensor> outputs(mergers_.size());
    for (int64_t i = 0; i < config_.layers; ++i) {
      rd::throw_if_cancelled();
      const bool global = std::ranges::count(config_.global_layers, i) > 0;
      const auto layer =
          [this, i, rotate, runs = global ? whole : windows.runs](const at::Tensor& input) {
            return run_layer(layers_[i], input, rotate, runs);
          };
      x = run_block(layer, x, execution_);
      if (const auto tap = std::ranges::find(config_.taps, i); tap != config_.taps.end()) {
        const size_t depth = 1 + (tap - config_.taps.begin());
        outputs[depth] = mergers_[depth](x);
      }
    }
    outputs.front() = mergers_.front()(x);
    return at::stack(outputs, 1).index_select(0, order.argsort());
  }

  QwenTowerConfig config_;
  Execution execution_;
  at::Tensor patch_weight_;
  at::Tensor patch_bias_;
  at::Tensor table_;
  std::vector<Layer> layers_;
  std::vector<Block> mergers_;  // The last layer's, and then each tap's.
};

}  // namespace

std::unique_ptr<Tower> make_qwen_tower(const ModelConfig& config, const WeightSource& source) {
  return std::make_unique<QwenTower>(config, source);
}

}  // namespace vlm
