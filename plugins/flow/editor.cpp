// The component flow/editor: the ABI's functions, over a Network.
#include <redraft/sdk/memory.hpp>
#include <redraft/sdk/plugin.hpp>
#include <redraft/sdk/torch/parking.hpp>
#include <redraft/sdk/torch/policy.hpp>
#include <redraft/sdk/weights.hpp>

#include "sampler.hpp"
#include "trainer.hpp"
#include "weights.hpp"

namespace flow {
namespace {

void require_trainable(const Schedule& schedule, const rd::Objective& objective) {
  if (schedule.noisy_steps() == 0 && !objective.contrast()) {
    throw rd::bad_input(
        "RL learns from the steps that add noise, which the last does not; it needs steps of at "
        R"(least 2 and noise above 0, or else objective = "nft")");
  }
  if (schedule.source_noise() > 0 && !objective.contrast()) {
    throw rd::bad_input(
        R"(no step's probability accounts for source_noise, so it needs objective = "nft")");
  }
  if (schedule.preserves() && objective.centred()) {
    throw rd::bad_input(
        R"(objective = "guard" corrects Flow-GRPO's own steps; leave out sde = "cps")");
  }
}

class Editor final : public rd::WithParking<rd::WithWeights<rd::torch::Policy>> {
 public:
  explicit Editor(const rd::Setup& setup)
      : WithParking(setup),
        setup_(setup),
        sizes_(Architecture::of(setup.options)),
        batcher_(sizes_, setup.options),
        training_(base_weights()),
        base_digest_(digest_of(sizes_, weights())),
        digest_(base_digest_) {}

  void call(rd::Call& call) override {
    enter();
    const Schedule schedule(call.sampling(), sizes_.settings.shift, call.wants_rollouts());
    const bool lags = call.wants_rollouts() && !training_.lagging().empty();
    const Tensors& trained = lags ? training_.lagging() : weights();
    const Tensors used = call.wants_base_weights() ? base_weights() : trained;
    const Network network(sizes_, used);
    batcher_.for_each_batch(call, schedule, nullptr, [&](const Batch& batch) {
      sample(network, batch, schedule, training_.version(), call);
    });
  }

  void train(rd::Call& call, const rd::Objective& objective) override {
    enter();
    const Schedule schedule(call.sampling(), sizes_.settings.shift);
    batcher_.for_each_batch(call, schedule, &objective, [&](const Batch& batch) {
      for (const Row& row : batch.rows) {
        if (!row.target.defined()) {
          require_trainable(schedule, objective);
        }
        if (!row.target.defined() && !row.rollout && !objective.check_only()) {
          throw rd::bad_input("there is nothing to train on: no target, and no rollout");
        }
      }
      if (!objective.check_only()) {
        train_on(
            sizes_, training_, batch, schedule, call.sampling()["nft_beta"].number(), objective);
      }
      for (const Row& row : batch.rows) {
        call.emit(row.item, {});
      }
    });
  }

  void park(const std::filesystem::path& folder) override {
    enter();
    parking_.park({}, training_.tensors(), folder);
  }

  void restore() override {
    enter();
    parking_.restore();
  }

  std::string digest(bool of_base) override {
    enter();
    if (!of_base && digested_changes_ != training_.changes()) {
      digest_ = digest_of(sizes_, weights());
      digested_changes_ = training_.changes();
    }
    return of_base ? base_digest_ : digest_;
  }

  void export_to(std::string_view form, const std::filesystem::path& folder) override {
    enter();
    if (form != "merged") {
      throw rd::bad_input("it has no adapter, as all its weights are trained; export it merged");
    }
    write_checkpoint(sizes_, weights(), folder);
  }

 private:
  rd::torch::TrainingState& training() override { return training_; }
  const Tensors& weights() { return training_.optimiser().parameters(); }

  /// Made anew, as training overwrites the weights and few runs want them back.
  Tensors base_weights() const {
    return starting_weights(
        sizes_, setup_.options["checkpoint"], setup_.seed, rd::torch::device(setup_.device));
  }

  rd::Setup setup_;
  Architecture sizes_;
  Batcher batcher_;
  rd::torch::TrainingState training_;
  rd::torch::Parking parking_;
  std::string base_digest_;
  std::string digest_;
  int64_t digested_changes_ = 0;
};

}  // namespace
}  // namespace flow

RD_PLUGIN(rd::component<flow::Editor>("editor"))
