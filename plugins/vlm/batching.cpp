#include "batching.hpp"

namespace vlm {
namespace {

bool has_no_rows(const Group& group) {
  return group.rows.empty();
}

int64_t earlier_tokens(const Row& row) {
  int64_t tokens = 0;
  for (const EarlierReply& reply : row.earlier) {
    tokens += reply.new_tokens;
  }
  return tokens;
}

/// A start that it shares with an earlier reply is computed only once.
int64_t new_tokens(const Row& row, std::span<const Row> earlier_rows) {
  int64_t fresh = std::ssize(row.reply);
  for (const Row& earlier : earlier_rows) {
    const auto differs = std::ranges::mismatch(row.reply, earlier.reply).in1;
    fresh = std::min(fresh, row.reply.end() - differs);
  }
  return fresh + earlier_tokens(row);
}

/// The tokens of the longest prompt in the batch that `prompt` continues.
int64_t earlier_turns_in(const MicroBatch& batch, const Prompt& prompt) {
  int64_t longest = 0;
  for (const GroupPart& part : batch) {
    if (std::ssize(part.prompt.tokens) > longest && prompt.continues(part.prompt)) {
      longest = std::ssize(part.prompt.tokens);
    }
  }
  return longest;
}

}  // namespace

int64_t Row::steps() const {
  int64_t count = std::ssize(reply);
  for (const EarlierReply& one : earlier) {
    count += std::ssize(one.tokens);
  }
  return count;
}

std::vector<Group> read_groups(rd::Call& call, const ItemReader& read) {
  std::vector<Group> groups;
  std::optional<uint64_t> last_group;
  while (const std::optional<rd::Item> item = call.next()) {
    try {
      if (last_group != item->group) {
        groups.push_back({read.prompt(*item)});
        last_group = item->group;
      }
      groups.back().rows.push_back(read.row(*item, groups.back().prompt));
    } catch (const rd::Error& error) {
      if (error.status() != RD_BAD_INPUT) {
        throw;
      }
      call.fail(*item, error);
    }
  }
  std::erase_if(groups, has_no_rows);
  return groups;
}

std::vector<MicroBatch> micro_batches(std::span<Group> groups, const BatchSizes& sizes) {
  std::vector<MicroBatch> batches;
  int64_t in_batch = 0;
  for (Group& group : groups) {
    const int64_t limit = sizes.reply_tokens_with(std::ssize(group.prompt.tokens));
    for (std::span<Row> left = group.rows; !left.empty();) {
      size_t count = 0;
      int64_t tokens = 0;
      for (; count < left.size(); ++count) {
        const int64_t more = new_tokens(left[count], left.first(count));
        if (count > 0 && tokens + more > limit) {
          break;
        }
        tokens += more;
      }
      tokens += std::ssize(group.prompt.tokens);
      // A later turn stays with the earlier ones, as a reply stays with its group.
      const int64_t shared = batches.empty() ? 0 : earlier_turns_in(batches.back(), group.prompt);
      const int64_t room =
          std::max(sizes.packed_tokens, shared > 0 ? sizes.reply_tokens_with(shared) : 0);
      in_batch += tokens - shared;
      if (batches.empty() || in_batch > room) {
        batches.emplace_back();
        in_batch = tokens;
      }
      batches.back().push_back({group.prompt, left.first(count)});
      left = left.subspan(count);
    }
  }
  return batches;
}

void drop_emitted(std::vector<Group>& groups) {
  for (Group& group : groups) {
    std::erase_if(group.rows, std::mem_fn(&Row::emitted));
  }
  std::erase_if(groups, has_no_rows);
}

bool shrink(std::span<const Group> groups, BatchSizes& sizes) {
  int64_t rows = 0;
  int64_t prompt_tokens = 0;
  int64_t reply_tokens = 0;
  int64_t steps = 0;
  for (const Group& group : groups) {
    rows += std::ssize(group.rows);
    prompt_tokens += std::ssize(group.prompt.tokens);
    for (const Row& row : group.rows) {
      reply_tokens += std::ssize(row.reply) + earlier_tokens(row);
      steps += row.steps();
    }
  }
  bool shrank = false;
  const auto halve = [&](int64_t& size, int64_t most_used) {
    const int64_t used = std::min(size, most_used);
    shrank = shrank || used > 1;
    size = (used + 1) / 2;
  };
  if (reply_tokens > 0) {
    halve(sizes.packed_tokens, prompt_tokens + reply_tokens);
    halve(sizes.training_tokens, prompt_tokens + reply_tokens);
    halve(sizes.logit_rows, steps);
  } else {
    halve(sizes.sampling_rows, rows);
    sizes.kv_cache_tokens /= 2;
    halve(sizes.prefill_tokens, prompt_tokens);
    halve(sizes.logit_rows, rows);
  }
  return shrank;
}

}  // namespace vlm
