#include "sampler.hpp"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/full.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/tensor.h>

#include <redraft/sdk/torch/bridge.hpp>

#include "noise.hpp"

namespace flow {
namespace {

/// One row's way from noise to a picture.
struct Trajectory {
  const Row* row;
  int64_t first_noisy;
  at::Tensor latent;
  std::vector<at::Tensor> latents;
  std::vector<at::Tensor> velocities;
  std::vector<at::Tensor> logp;
  rd::List frames;  ///< Unless all are wanted, only the last.

  void advance(int64_t index, const Schedule& schedule, const at::Tensor& velocity) {
    const Step step = schedule.step(index, first_noisy);
    const at::Tensor before =
        std::exchange(latent, latent.mul(step.latent_gain).add_(velocity, step.velocity_gain));
    if (step.deviation == 0) {
      return;
    }
    const at::Tensor noise = gaussian(latent.sizes(), rd::derive(row->item.seed, index + 1));
    latent.add_(noise.to(latent.device()), step.deviation);
    if (latents.empty()) {
      latents.push_back(before);
    }
    latents.push_back(latent);
    velocities.push_back(velocity);
    logp.push_back(noise.square()
                       .mean()
                       .mul_(-step.precision * step.deviation * step.deviation)
                       .add_(step.peak_logp));
  }

  rd::Record rollout(const Schedule& schedule, int64_t version) const {
    rd::List logps;
    rd::List deviations;
    rd::List spans;
    for (const at::Tensor& own : logp) {
      const Step step = schedule.step(first_noisy + std::ssize(logps), first_noisy);
      logps.emplace_back(own.item<double>());
      deviations.emplace_back(step.deviation);
      spans.emplace_back(step.span);
    }
    rd::Record record{
        {"logp", logps},
        {"version", version},
        {"deviations", deviations},
        {"spans", spans},
        {"first", first_noisy},
        {"result", rd::torch::to_value(latent.cpu())}};
    if (!logp.empty()) {
      record.set("latents", rd::torch::to_value(at::stack(latents).cpu()));
      record.set("velocities", rd::torch::to_value(at::stack(velocities).cpu()));
    }
    return record;
  }
};

std::vector<Trajectory> start_trajectories(
    const Batch& batch, const Schedule& schedule, at::Device device) {
  std::vector<Trajectory> trajectories;
  for (const Row& row : batch.rows) {
    const Prompt& prompt = batch.prompts[row.prompt];
    const uint64_t seed = schedule.shares_start() ? prompt.seed : row.item.seed;
    const at::Tensor noise = gaussian(prompt.source.sizes(), rd::derive(seed, 0));
    trajectories.push_back({&row, schedule.first_noisy_step(seed), noise.to(device)});
  }
  return trajectories;
}

/// The trajectories of a group that have not yet parted are computed once.
void take_step(
    const Network& network,
    const Context& prompts,
    const Schedule& schedule,
    int64_t index,
    const Canvas* frames,
    std::vector<Trajectory>& trajectories) {
  std::vector<at::Tensor> distinct;
  std::vector<int64_t> places;
  std::vector<size_t> own;
  for (const Trajectory& trajectory : trajectories) {
    const bool is_shared = schedule.shares_start() && index <= trajectory.first_noisy;
    if (!is_shared || places.empty() || places.back() != trajectory.row->prompt) {
      distinct.push_back(trajectory.latent);
      places.push_back(trajectory.row->prompt);
    }
    own.push_back(places.size() - 1);
  }
  const at::Tensor latents = at::stack(distinct);
  const double sigma = schedule.step(index, 0).sigma;
  const at::Tensor sigmas = at::full({latents.size(0), 1, 1}, sigma, latents.options());
  const at::Tensor velocities = network.velocity(prompts.select(places), latents, sigmas);
  const std::vector<rd::Image> estimates = frames != nullptr
                                               ? frames->to_images(latents.sub(velocities, sigma))
                                               : std::vector<rd::Image>();
  for (size_t i = 0; i < trajectories.size(); ++i) {
    trajectories[i].advance(index, schedule, velocities[static_cast<int64_t>(own[i])]);
    if (frames != nullptr) {
      trajectories[i].frames.emplace_back(estimates[own[i]]);
    }
  }
}

}  // namespace

void sample(
    const Network& network,
    const Batch& batch,
    const Schedule& schedule,
    int64_t version,
    rd::Call& call) {
  const at::NoGradGuard no_grad;
  const bool wants_frames = call.sampling()["frames"].boolean();
  const Context prompts = network.encode(batch.prompts);
  std::vector<Trajectory> trajectories = start_trajectories(batch, schedule, network.device());
  for (int64_t index = 0; index < schedule.steps(); ++index) {
    rd::throw_if_cancelled();
    const bool is_shown = wants_frames || index + 1 == schedule.steps();
    take_step(
        network, prompts, schedule, index, is_shown ? &batch.canvas() : nullptr, trajectories);
  }

  std::vector<at::Tensor> results;
  std::ranges::transform(trajectories, std::back_inserter(results), &Trajectory::latent);
  const at::Tensor are_finite = at::stack(results).sum({1, 2}).isfinite().cpu();
  for (int64_t i = 0; i < std::ssize(trajectories); ++i) {
    const Trajectory& trajectory = trajectories[i];
    if (!are_finite[i].item<bool>()) {
      const char* message =
          "the picture is not finite; if the model was trained, lower the learning rate";
      if (!call.wants_rollouts()) {
        throw rd::Error(RD_FATAL, message);
      }
      call.fail(trajectory.row->item, rd::bad_input(message));
      continue;
    }
    rd::Record output{{"image", trajectory.frames.back()}};
    if (wants_frames) {
      output.set("frames", trajectory.frames);
    }
    if (call.wants_rollouts()) {
      output.set("rollout", trajectory.rollout(schedule, version));
    }
    call.emit(trajectory.row->item, output);
  }
}

}  // namespace flow
