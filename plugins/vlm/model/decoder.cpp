#include "model/decoder.hpp"

#include <ATen/TensorOperators.h>

#include <numeric>
#include <redraft/sdk/host.hpp>

#include "model/attention.hpp"
#include "model/fused.hpp"

namespace vlm {

/// What the layers of one pass share.
struct Decoder::Pass {
  /// The rows that a layer goes on with.
  struct Queries {
    Rotation rotate;
    at::Tensor rows;  ///< Of the layer's input; undefined for all.

    /// From the layer's index, its queries, and the keys and values of all rows.
    std::function<at::Tensor(size_t, const at::Tensor&, const at::Tensor&, const at::Tensor&)>
        attend;
  };

  Queries all;
  Queries wanted;
};

Decoder::Decoder(const ModelConfig& model, const WeightSource& source)
    : config_(model.decoder),
      execution_(model.execution),
      norm_(source, config_.prefix + "norm", config_.width, config_.norm_epsilon) {
  const DecoderConfig& config = config_;
  const auto table = [&](const std::string& name, Start start) {
    return source.matrix(name, config.vocabulary, config.width, start);
  };
  embeddings_ = table(config.prefix + "embed_tokens.weight", {Start::embedding});
  for (int64_t i = 0; i < config.layers; ++i) {
    layers_.push_back(make_layer(source, config.prefix + "layers." + std::to_string(i)));
  }
  head_ = Linear(
      config.tied_embeddings ? embeddings_
                             : table("lm_head.weight", {Start::uniform, config.width}),
      source.in_bf16);
}

Decoder::Layer Decoder::make_layer(const WeightSource& source, const std::string& name) const {
  const int64_t width = config_.width;
  const int64_t query_width = config_.heads * config_.head_size;
  const int64_t key_width = config_.key_value_heads * config_.head_size;
  const auto projection = config_.biases ? Linear::biased : Linear::plain;
  Layer layer{
      RmsNorm(source, name + ".input_layernorm", width, config_.norm_epsilon),
      projection(source, name + ".self_attn.q_proj", width, query_width),
      projection(source, name + ".self_attn.k_proj", width, key_width),
      projection(source, name + ".self_attn.v_proj", width, key_width),
      Linear::plain(source, name + ".self_attn.o_proj", query_width, width),
      RmsNorm(source, name + ".post_attention_layernorm", width, config_.norm_epsilon),
      Linear::plain(source, name + ".mlp.gate_proj", width, config_.feed_forward),
      Linear::plain(source, name + ".mlp.up_proj", width, config_.feed_forward),
      Linear::plain(source, name + ".mlp.down_proj", config_.feed_forward, width)};
  if (config_.head_norms) {
    const int64_t size = config_.head_size;
    layer.query_norm.emplace(source, name + ".self_attn.q_norm", size, config_.norm_epsilon);
    layer.key_norm.emplace(source, name + ".self_attn.k_norm", size, config_.norm_epsilon);
  }
  return layer;
}

at::Tensor Decoder::embed(std::span<const Token> tokens) const {
  return embeddings_.select(to_tensor(tokens, device())).dense(scalar_type(execution_));
}

// The CPU's kernels for a few rows compute in fp32, and rounding between them would only cost time.
at::ScalarType Decoder::type_for(int64_t rows) const {
  return fused::suits_linear(rows, device()) ? at::kFloat : scalar_type(execution_);
}

Rotation Decoder::rotation(std::span<const Position> positions) const {
  const std::vector<int64_t> time_alone{0};
  std::vector<float> turns;
  for (const Position& position : positions) {
    for (const int64_t axis : config_.rope_axes.empty() ? time_alone : config_.rope_axes) {
      turns.push_back(static_cast<float>(position[axis]));
    }
  }
  const at::Tensor frequencies = rotary_frequencies(config_.rope_theta, config_.head_size);
  const at::Tensor angles = to_tensor(turns).view({std::ssize(positions), -1}) * frequencies;
  return Rotation::by(upload(angles, device()));
}

at::Tensor Decoder::run_layer(size_t index, const Pass& pass, at::Tensor x) const {
  const auto in_heads = [this](const at::Tensor& rows, const std::optional<RmsNorm>& norm) {
    const at::Tensor heads = rows.view({rows.size(0), -1, config_.head_size});
    return norm ? (*norm)(heads) : heads;
  };
  const Layer& layer = layers_[index];
  at::Tensor normed = layer.attention_norm(x);
  const at::Tensor keys = pass.all.rotate(in_heads(layer.key(normed), layer.key_norm));
  const at::Tensor values = in_heads(layer.value(normed), std::nullopt);
  // Of the other nodes, the last layer needs only the keys and values.
  const Pass::Queries& asking = index + 1 == layers_.size() ? pass.wanted : pass.all;
  if (asking.rows.defined()) {
    x = x.index_select(0, asking.rows);
    normed = normed.index_select(0, asking.rows);
  }
  const at::Tensor queries = asking.rotate(in_heads(layer.query(normed), layer.query_norm));
  x = layer.output(like(asking.attend(index, queries, keys, values), x), x);
  normed = layer.feed_forward_norm(x);
  return layer.down(swiglu(layer.gate(normed), layer.up(normed)), x);
}

at::Tensor Decoder::forward(
    const DecoderInput& input,
    const TokenTree& tree,
    std::span<const Node> wanted,
    const KeepKeys& keep) const {
  const auto attention_of = [&](std::span<const Node> nodes) {
    return [keep, attend = tree_attention(tree, nodes, device())](
               size_t layer,
               const at::Tensor& queries,
               const at::Tensor& keys,
               const at::Tensor& values) {
      if (keep) {
        keep(layer, keys, values);
      }
      return attend(queries, keys, values);
    };
  };
  std::vector<Node> nodes(tree.size());
  std::iota(nodes.begin(), nodes.end(), 0);
  const Rotation rotate = rotation(tree.positions());
  const at::Tensor rows = to_tensor(wanted, device());
  const Pass pass{
      {rotate, {}, attention_of(nodes)}, {rotate.of_rows(rows), rows, attention_of(wanted)}};
  return run(input, std::make_shared<Pass>(pass));
}

at::Tensor Decoder::decode(
    std::span<const Token> tokens,
    std::span<const Position> positions,
    std::span<const Context> contexts,
    const KvCache& cache) const {
  std::vector<int64_t> newest;
  newest.reserve(contexts.size());
  for (const Context& context : contexts) {
    newest.push_back(context.reply.end() - 1);
  }
  const at::Tensor slots = to_tensor(newest, device());
  const CacheAttention attention = cache_attention(contexts, config_, device());
  const auto attend = [&](size_t layer,
                          const at::Tensor& queries,
                          const at::Tensor& keys,
                          const at::Tensor& values) {
    cache.write(layer, slots, keys, values);
    return attention(queries, cache.layer(layer));
  };
  const Pass::Queries all{rotation(positions), {}, attend};
  return run({embed(tokens).to(type_for(std::ssize(tokens)))}, std::make_shared<Pass>(all, all));
}

at::Tensor Decoder::run(const DecoderInput& input, const std::shared_ptr<const Pass>& pass) const {
  at::Tensor x = input.embeddings;
  for (size_t i = 0; i < layers_.size(); ++i) {
    rd::throw_if_cancelled();
    const auto layer = [this, i, pass](const at::Tensor& in) { return run_layer(i, *pass, in); };
    x = run_block(layer, x, execution_);
    if (i < input.additions.size() && i + 1 < layers_.size()) {
      x = x.index_add(0, input.image_rows, input.additions[i]);
    }
  }
  return norm_(x);
}

at::Tensor Decoder::logits(const at::Tensor& states) const {
  return head_(states.to(type_for(states.size(0)))).to(at::kFloat);
}

}  // namespace vlm
