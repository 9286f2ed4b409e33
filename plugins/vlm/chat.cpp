// The component vlm/chat: the ABI's functions, over a Model.
#include <redraft/sdk/plugin.hpp>
#include <redraft/sdk/torch/bridge.hpp>

#include "model/model.hpp"
#include "sampling/sampler.hpp"
#include "training/trainer.hpp"

namespace vlm {
namespace {

int enter_torch(int threads) {
  rd::torch::enter(threads);
  return threads;
}

size_t count_or(const rd::Value& option, int64_t fallback) {
  return option.is_null() ? fallback : option.integer();
}

/// As many tokens as keep about 1 GiB of activations for the backward pass.
int64_t default_training_tokens(const DecoderConfig& decoder) {
  const int64_t floats_per_token = decoder.layers * (12 * decoder.width + 4 * decoder.feed_forward);
  return std::clamp<int64_t>((1 << 28) / floats_per_token, 256, 4096);
}

class Chat final : public rd::Policy {
 public:
  explicit Chat(const rd::Setup& setup)
      : threads_(enter_torch(setup.threads)), model_(setup.options, setup.seed) {
    const rd::Record& options = setup.options;
    const DecoderConfig& decoder = model_.config().decoder;
    max_prompt_tokens_ = std::min<size_t>(
        count_or(options["max_prompt_tokens"], decoder.context), decoder.context - 1);
    sampling_limits_.rows = options["sampling_batch"].integer();
    sampling_limits_.tokens = options["sampling_batch_tokens"].integer();
    training_limits_.rows = std::numeric_limits<size_t>::max();
    training_limits_.tokens =
        count_or(options["training_batch_tokens"], default_training_tokens(decoder));
  }

  void call(rd::Call& call) override {
    rd::torch::enter(threads_);
    const Sampling sampling(call.sampling());
    if (call.wants_rollouts()) {
      sampling.require_trainable();
    }
    const ItemReader reader{
        [this](const rd::Item& item) { return read_prompt(item.input["messages"]); },
        [](const rd::Item& item, const Prompt& /*prompt*/) { return Row{item}; }};
    for_each_batch(call, reader, sampling_limits_, [&](const Batch& batch) {
      sample(model_, batch, sampling, call);
    });
  }

  void train(rd::Call& call, const rd::Objective& objective) override {
    rd::torch::enter(threads_);
    const Sampling sampling(call.sampling());
    const ItemReader reader{
        [this](const rd::Item& item) { return read_prompt(item.input["input"]["messages"]); },
        [&](const rd::Item& item, const Prompt& prompt) {
          Row row = read_row(item, prompt);
          const bool to_be_sampled = objective.check_only() && row.reply.empty();
          if (row.is_rollout || to_be_sampled) {
            sampling.require_trainable();
          }
          if (row.reply.empty() && !objective.check_only()) {
            throw rd::bad_input("there is nothing to train on: no target, and no rollout's tokens");
          }
          return row;
        }};
    for_each_batch(call, reader, training_limits_, [&](const Batch& batch) {
      if (!objective.check_only()) {
        train_on(model_, batch, sampling.temperature, objective);
      }
      for (const Group& group : batch) {
        for (const Row& row : group.rows) {
          call.emit(row.item, {});
        }
      }
    });
  }

  void begin(bool keep_reference) override { training().begin(keep_reference); }
  double step(const rd_update& update) override { return training().step(update); }
  void save(const std::filesystem::path& folder) override { training().save(folder); }
  void load(const std::filesystem::path& folder) override { training().load(folder); }

  rd::Record gradients() override {
    std::vector<rd::Record::Field> fields;
    for (const auto& [name, gradient] : training().optimiser().gradients()) {
      fields.emplace_back(name, rd::torch::to_value(gradient));
    }
    return rd::Record(std::move(fields));
  }

 private:
  rd::torch::TrainingState& training() {
    rd::torch::enter(threads_);
    return model_.training();
  }

  Prompt read_prompt(const rd::Value& messages) const {
    Prompt prompt = model_.format().prompt(messages.list());
    if (prompt.tokens.size() > max_prompt_tokens_) {
      throw rd::bad_input(
          c10::str(
              "the prompt has ",
              prompt.tokens.size(),
              " tokens (",
              prompt.image_slots.size(),
              " for images) and the limit is ",
              max_prompt_tokens_,
              "; shorten it, lower longest_edge, or raise max_prompt_tokens within the context"));
    }
    return prompt;
  }

  Row read_row(const rd::Item& item, const Prompt& prompt) const {
    Row row{item};
    if (const rd::Value& rollout = item.input["rollout"]; !rollout.is_null()) {
      row.is_rollout = true;
      for (const rd::Value& token : rollout["tokens"].list()) {
        if (!model_.format().may_reply_with(token.integer())) {
          throw rd::bad_input(
              c10::str("the rollout holds the token ", token.integer(), ", which no reply may"));
        }
        row.reply.push_back(token.integer());
      }
    } else if (const rd::Value& target = item.input["target"]; !target.is_null()) {
      row.reply = model_.format().encode_reply(target["content"].list());
    }
    const int64_t length = std::ssize(prompt.tokens) + std::ssize(row.reply);
    const int64_t context = model_.config().decoder.context;
    if (length > context) {
      throw rd::bad_input(
          c10::str(
              "prompt and reply have ", length, " tokens, and the model's context is ", context));
    }
    return row;
  }

  int threads_;
  Model model_;
  size_t max_prompt_tokens_;
  BatchLimits sampling_limits_{};
  BatchLimits training_limits_{};
};

}  // namespace
}  // namespace vlm

RD_PLUGIN(rd::component<vlm::Chat>("chat"))
