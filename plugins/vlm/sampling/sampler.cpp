#include "sampling/sampler.hpp"

#include <ATen/ops/cat.h>
#include <c10/core/InferenceMode.h>

#include <numeric>
#include <redraft/sdk/torch/bridge.hpp>

#include "model/model.hpp"
#include "sampling/reply.hpp"

namespace vlm {
namespace {

/// A group's prompt, from when its first row starts until its last one ends.
struct Prefix {
  Group* group;
  Span slots;
  size_t started = 0;
  size_t finished = 0;
  int64_t reply_position = 0;
  at::Tensor state;  ///< [1, width], after its last token.
  rd::Record details;
};

/// A row that is being written.
struct Draft {
  Row* row;
  Prefix* prefix;
  Span slots;  ///< Reserved for its longest reply.

  /// Where its reply's keys are. Drafts of a group that have drawn the same tokens so far are
  /// computed once, in the slots of the first of them.
  int64_t keys_at;
  Reply reply;
};

class Sampler {
 public:
  Sampler(
      Model& model,
      std::span<Group> groups,
      const Sampling& sampling,
      const BatchSizes& sizes,
      rd::Call& call)
      : model_(model),
        network_(model.for_sampling(call.wants_base_weights())),
        sampling_(sampling),
        sizes_(sizes),
        call_(call),
        temperature_(upload(at::scalar_tensor(sampling.divisor()), device())),
        cache_(model.config(), slots_for(groups), device()) {
    for (Group& group : groups) {
      prefixes_.push_back({&group});
    }
  }

  void run() {
    std::vector<at::Tensor> states;  // Together they have a row for each draft.
    size_t finished = 0;
    while (true) {
      // Each refill reads all the weights once more, so it waits for a few rows.
      if (16 * finished >= drafts_.size()) {
        refill(states);
        finished = 0;
      }
      if (drafts_.empty()) {
        return;
      }
      draw_tokens(at::cat(std::exchange(states, {})));
      finished += std::erase_if(drafts_, [this](Draft& draft) { return emit_if_finished(draft); });
      if (!drafts_.empty()) {
        states.push_back(decode());
      }
    }
  }

 private:
  at::Device device() const { return network_.decoder.device(); }

  int64_t longest_reply(const Group& group) const {
    const int64_t in_context = model_.config().decoder.context - std::ssize(group.prompt.tokens);
    return std::min(sampling_.max_tokens, in_context);
  }

  /// As many as the rows can use, within the limit, but enough for any one of them.
  int64_t slots_for(std::span<const Group> groups) const {
    std::vector<int64_t> prompts;
    std::vector<int64_t> replies;
    int64_t least = 0;
    for (const Group& group : groups) {
      prompts.push_back(std::ssize(group.prompt.tokens));
      replies.insert(replies.end(), group.rows.size(), longest_reply(group));
      least = std::max(least, prompts.back() + replies.back());
    }
    const auto at_once = [this](std::vector<int64_t>& sizes) {
      std::ranges::sort(sizes, std::greater());
      const int64_t count = std::min(std::ssize(sizes), sizes_.sampling_rows);
      return std::accumulate(sizes.begin(), sizes.begin() + count, int64_t{0});
    };
    return std::max(least, std::min(at_once(prompts) + at_once(replies), sizes_.kv_cache_tokens));
  }

  /// Starts as many rows as there is room for, and adds their states.
  void refill(std::vector<at::Tensor>& states) {
    const size_t first_new = drafts_.size();
    std::vector<Prefix*> unread;
    int64_t unread_tokens = 0;
    while (next_ < prefixes_.size() && std::ssize(drafts_) < sizes_.sampling_rows) {
      Prefix& prefix = prefixes_[next_];
      if (!start_row(prefix)) {
        break;
      }
      if (prefix.started == 1) {
        if (unread_tokens + prefix.slots.size > sizes_.prefill_tokens) {
          prefill(std::exchange(unread, {}));
          unread_tokens = 0;
        }
        unread.push_back(&prefix);
        unread_tokens += prefix.slots.size;
      }
      next_ += prefix.started == prefix.group->rows.size() ? 1 : 0;
    }
    prefill(unread);
    for (size_t i = first_new; i < drafts_.size(); ++i) {
      if (i > first_new && drafts_[i].prefix == drafts_[i - 1].prefix) {
        drafts_[i].keys_at = drafts_[i - 1].keys_at;
      }
      states.push_back(drafts_[i].prefix->state);
    }
  }

  /// A prompt gets slots only together with a reply, so that there is room for its other replies
  /// once that one ends.
  bool start_row(Prefix& prefix) {
    Group& group = *prefix.group;
    const bool is_first = prefix.started == 0;
    const auto prompt = is_first ? cache_.reserve(std::ssize(group.prompt.tokens)) : prefix.slots;
    const auto reply = prompt ? cache_.reserve(longest_reply(group)) : std::nullopt;
    if (!reply) {
      if (prompt && is_first) {
        cache_.release(*prompt);
      }
      return false;
    }
    prefix.slots = *prompt;
    Row& row = group.rows[prefix.started++];
    drafts_.push_back(
        {&row, &prefix, *reply, reply->start, Reply(row, model_.format(), sampling_, reply->size)});
    return true;
  }

  /// On a tree, so that a start that the prompts share is computed once.
  void prefill(const std::vector<Prefix*>& prefixes) {
    if (prefixes.empty()) {
      return;
    }
    PromptBatch batch;
    std::vector<Node> ends;
    std::vector<Node> nodes;
    std::vector<int64_t> slots;
    for (const Prefix* prefix : prefixes) {
      ends.push_back(batch.add(prefix->group->prompt));
      std::ranges::copy(batch.tree.path_to(ends.back()), std::back_inserter(nodes));
      slots.resize(nodes.size());
      std::iota(slots.end() - prefix->slots.size, slots.end(), prefix->slots.start);
    }
    const at::Tensor from = to_tensor(nodes, device());
    const at::Tensor to = to_tensor(slots, device());
    const auto keep = [&](size_t layer, const at::Tensor& keys, const at::Tensor& values) {
      cache_.write(layer, to, keys.index_select(0, from), values.index_select(0, from));
    };
    const std::vector<at::Tensor> states =
        network_.decoder.forward(model_.embed(network_, batch), batch.tree, ends, keep).split(1);
    for (size_t i = 0; i < prefixes.size(); ++i) {
      prefixes[i]->state = states[i];
      prefixes[i]->reply_position = batch.tree.time_after(ends[i]);
      if (sampling_.details) {
        prefixes[i]->details = details(*prefixes[i], batch.tree, ends[i]);
      }
    }
  }

  /// The one place where a step waits for the device.
  void draw_tokens(const at::Tensor& states) {
    std::vector<DrawRequest> requests;
    requests.reserve(drafts_.size());
    for (Draft& draft : drafts_) {
      requests.push_back(draft.reply.next_request());
    }
    TokenDrawer drawer(sampling_, requests);
    for (const at::Tensor& part : states.split(sizes_.logit_rows)) {
      drawer.draw(model_.tempered_logits(network_, part, temperature_));
    }
    const std::vector<Drawn> drawn = drawer.fetch();
    for (size_t i = 0; i < drafts_.size(); ++i) {
      drafts_[i].reply.add(drawn[i]);
    }
  }

  /// Gives each draft's newest token to the decoder, and returns a state for each draft.
  at::Tensor decode() {
    Tokens tokens;
    std::vector<Position> positions;
    std::vector<Context> contexts;
    std::vector<int64_t> row_of_draft;
    std::map<std::pair<int64_t, Token>, int64_t> rows;
    for (Draft& draft : drafts_) {
      const Tokens& reply = draft.reply.tokens();
      const auto [row, is_new] =
          rows.try_emplace({draft.keys_at, reply.back()}, std::ssize(tokens));
      if (is_new) {
        const int64_t earlier = std::ssize(reply) - 1;
        if (draft.keys_at != draft.slots.start) {  // It has parted from the one that it followed.
          cache_.copy({draft.keys_at, earlier}, draft.slots.start);
        }
        const int64_t position = draft.prefix->reply_position + earlier;
        tokens.push_back(reply.back());
        positions.push_back({position, position, position});
        contexts.push_back({draft.prefix->slots, {draft.slots.start, earlier + 1}});
      }
      draft.keys_at = contexts[row->second].reply.start;
      row_of_draft.push_back(row->second);
    }
    return network_.decoder.decode(tokens, positions, contexts, cache_)
        .index_select(0, to_tensor(row_of_draft, device()));
  }

  rd::Record details(const Prefix& prefix, const TokenTree& tree, Node end) const {
    const Prompt& prompt = prefix.group->prompt;
    rd::List positions;
    for (const Node node : tree.path_to(end)) {
      positions.emplace_back(to_list(tree.positions()[node]));
    }
    rd::Record record{
        {"prompt_tokens", to_list(prompt.tokens)},
        {"positions", positions},
        {"logits", rd::torch::to_value(network_.decoder.logits(prefix.state)[0].cpu())}};
    if (!prompt.images.empty()) {
      record.set("pixels", rd::torch::to_value(network_.tower->pixels(prompt.images)));
    }
    return record;
  }

  /// The slots that this frees are written again only after `decode` has copied what it needs.
  bool emit_if_finished(Draft& draft) {
    if (!draft.reply.is_finished()) {
      return false;
    }
    Prefix& prefix = *draft.prefix;
    rd::Record output = draft.reply.output(prefix.group->prompt);
    if (call_.wants_rollouts()) {
      const int64_t version = call_.wants_base_weights() ? 0 : model_.training().version();
      output.set("rollout", draft.reply.rollout(version));
    }
    if (sampling_.details) {
      rd::Record details = prefix.details;
      details.set("tokens", to_list(draft.reply.tokens()));
      output.set("details", details);
    }
    call_.emit(draft.row->item, output);
    draft.row->emitted = true;

    cache_.release(draft.slots);
    if (++prefix.finished == prefix.group->rows.size()) {
      cache_.release(prefix.slots);
      prefix = {};
    }
    return true;
  }

  Model& model_;
  const Network network_;
  const Sampling& sampling_;
  const BatchSizes& sizes_;
  rd::Call& call_;
  at::Tensor temperature_;
  KvCache cache_;
  std::vector<Prefix> prefixes_;
  size_t next_ = 0;            // The first prefix with a row that has not started.
  std::vector<Draft> drafts_;  // In the order that they started.
};

}  // namespace

void sample(
    Model& model,
    std::span<Group> groups,
    const Sampling& sampling,
    const BatchSizes& sizes,
    rd::Call& call) {
  const c10::InferenceMode without_autograd;
  Sampler(model, groups, sampling, sizes, call).run();
}

}  // namespace vlm
