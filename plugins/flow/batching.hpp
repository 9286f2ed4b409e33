// Reads a call's items into batches. They are formed by position and size, never by timing.
#pragma once

#include <functional>
#include <redraft/sdk/policy.hpp>

#include "architecture.hpp"
#include "patches.hpp"
#include "schedule.hpp"

namespace flow {

/// What an edit is conditioned on.
struct Prompt {
  Canvas canvas;
  at::Tensor source;
  std::vector<int64_t> words;
  at::Tensor source_noise;  ///< If defined, the encoder sees it added to the source.
  uint64_t seed = 0;        ///< That of its group's first item.
};

/// What a rollout keeps of its way to the picture. Its tensors wait for the update in host memory.
struct Rollout {
  int64_t first = 0;      ///< The first noisy step.
  at::Tensor latents;     ///< Before each noisy step, and after the last of them.
  at::Tensor velocities;  ///< At each noisy step.
  at::Tensor result;
};

struct Row {
  rd::Item item;
  int64_t prompt = 0;              ///< Its place in the batch's prompts.
  at::Tensor target;               ///< Of a demonstration.
  std::optional<Rollout> rollout;  ///< Absent for a demonstration.
  int64_t passes = 1;              ///< How many times the denoiser must hold it at once.
};

/// All of one canvas. The rows of a group share a prompt.
struct Batch {
  std::vector<Prompt> prompts;
  std::vector<Row> rows;
  int64_t tokens = 0;

  const Canvas& canvas() const { return prompts.front().canvas; }
};

class Batcher {
 public:
  Batcher(const Architecture& sizes, const rd::Record& options);

  /// Pulls all the items, and fails those that cannot be read. With an `objective`, they are items
  /// of rd_policy::train.
  void for_each_batch(
      rd::Call& call,
      const Schedule& schedule,
      const rd::Objective* objective,
      const std::function<void(const Batch&)>& process) const;

 private:
  Prompt read_prompt(const rd::Record& input) const;

  Architecture sizes_;
  int64_t batch_tokens_;
};

}  // namespace flow
