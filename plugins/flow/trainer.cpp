#include "trainer.hpp"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/tensor.h>

#include "noise.hpp"

namespace flow {
namespace {

/// One pass of the denoiser. A demonstration and a rollout's step differ only in these numbers:
/// logp = peak_logp - precision x the mean of (velocity - wanted) squared.
struct Pass {
  int64_t prompt;
  at::Tensor latent;
  at::Tensor wanted;
  double sigma;
  double peak_logp = 0;
  double precision = 1;
  double kl_precision = 1;  ///< The same for the distance from the reference's velocity.
  at::Tensor sampled;       ///< The velocity that a rollout's step was drawn with.
};

Pass matching_pass(const Row& row, const at::Tensor& picture, double sigma, uint64_t seed) {
  const at::Tensor noise = gaussian(picture.sizes(), seed);
  return {row.prompt, picture.lerp(noise, sigma), noise.sub(picture), sigma};
}

Pass demonstration_pass(const Row& row, double shift) {
  const double logit = gaussian({1}, rd::derive(row.item.seed, "sigma")).item<double>();
  return matching_pass(row, row.target, shifted(1 / (1 + std::exp(-logit)), shift), row.item.seed);
}

/// The velocity wanted is the one that would have made the next latent the step's mean.
Pass rollout_pass(const Row& row, const Rollout& rollout, int64_t index, const Schedule& schedule) {
  const Step step = schedule.step(rollout.first + index, rollout.first);
  const at::Tensor latent = rollout.latents[index];
  const double gain_squared = step.velocity_gain * step.velocity_gain;
  return {
      row.prompt,
      latent,
      rollout.latents[index + 1].sub(latent, step.latent_gain).div_(step.velocity_gain),
      step.sigma,
      step.peak_logp,
      gain_squared * step.precision,
      gain_squared / (2 * step.diffusion * step.diffusion),
      rollout.velocities[index]};
}

at::Tensor mean_square(const at::Tensor& gaps) {
  return gaps.square().mean({1, 2});
}

/// A batch's passes, in the order of its rows.
class Passes {
 public:
  Passes(const Batch& batch, const Schedule& schedule, bool contrast, at::Device device)
      : batch_(batch), device_(device) {
    for (const Row& row : batch.rows) {
      const std::vector<double> levels =
          contrast ? schedule.levels(row.item.seed) : std::vector<double>();
      for (int64_t index = 0; index < row.passes; ++index) {
        if (!row.rollout) {
          add(demonstration_pass(row, schedule.shift()), false);
        } else if (contrast) {
          add(matching_pass(
                  row,
                  row.rollout->result,
                  levels[index],
                  rd::derive(rd::derive(row.item.seed, "level"), index)),
              false);
        } else {
          add(rollout_pass(row, *row.rollout, index, schedule),
              index == 0 && schedule.shares_start());
        }
      }
    }
  }

  at::Tensor velocities(const Network& network) const {
    const Context context = network.encode(batch_.prompts).select(each(distinct_, &Pass::prompt));
    const at::Tensor latents = at::stack(each(distinct_, &Pass::latent)).to(device_);
    const at::Tensor sigmas = at::tensor(each(distinct_, &Pass::sigma)).to(device_, at::kFloat);
    const at::Tensor found = network.velocity(context, latents, sigmas.view({-1, 1, 1}));
    return distinct_.size() == all_.size() ? found
                                           : found.index_select(0, at::tensor(places_).to(device_));
  }

  at::Tensor logp(const at::Tensor& velocities, bool centred) const {
    at::Tensor error = mean_square(velocities.sub(stacked(&Pass::wanted)));
    if (centred) {
      error = error.sub(mean_square(velocities.sub(stacked(&Pass::sampled))));
    }
    return column(&Pass::peak_logp).addcmul(error, column(&Pass::precision), -1);
  }

  /// DiffusionNFT's two steps for each pass: see RD_TRAIN_CONTRAST.
  at::Tensor contrast(const at::Tensor& velocities, const at::Tensor& lagging, double beta) const {
    const at::Tensor sigmas = column(&Pass::sigma).view({-1, 1, 1});
    const at::Tensor base = stacked(&Pass::wanted).sub_(lagging);
    const auto score = [&](double sign) {
      const at::Tensor error = base.sub(velocities.sub(lagging), sign * beta).mul(sigmas);
      return mean_square(error).div(error.detach().abs().mean({1, 2}).clamp_min_(1e-5));
    };
    return at::stack({score(1), score(-1)}, 1).flatten().div(-beta);
  }

  at::Tensor kl(const at::Tensor& velocities, const at::Tensor& of_reference) const {
    return mean_square(velocities.sub(of_reference)).mul(column(&Pass::kl_precision));
  }

 private:
  /// The rollouts of a group start their window from one latent.
  void add(Pass pass, bool may_be_shared) {
    const bool is_shared = may_be_shared && start_ && distinct_[*start_].prompt == pass.prompt &&
                           distinct_[*start_].latent.equal(pass.latent);
    if (!is_shared) {
      start_ = may_be_shared ? distinct_.size() : start_;
      distinct_.push_back(pass);
    }
    places_.push_back(static_cast<int64_t>(is_shared ? *start_ : distinct_.size() - 1));
    all_.push_back(std::move(pass));
  }

  template <class Field>
  static std::vector<Field> each(const std::vector<Pass>& passes, Field Pass::* field) {
    std::vector<Field> values;
    std::ranges::transform(passes, std::back_inserter(values), field);
    return values;
  }

  at::Tensor stacked(at::Tensor Pass::* field) const {
    return at::stack(each(all_, field)).to(device_);
  }
  at::Tensor column(double Pass::* field) const {
    return at::tensor(each(all_, field)).to(device_, at::kFloat);
  }

  const Batch& batch_;
  at::Device device_;
  std::vector<Pass> all_;
  std::vector<Pass> distinct_;
  std::vector<int64_t> places_;  // Of each pass among those.
  std::optional<size_t> start_;
};

/// The loss's derivative by each of `terms`, which has a row of logp and perhaps one of KL.
at::Tensor weigh(const Batch& batch, const rd::Objective& objective, const at::Tensor& terms) {
  const at::Tensor values = terms.detach().cpu();
  const at::Tensor weights = values.new_zeros(values.sizes());
  int64_t first = 0;
  for (const Row& row : batch.rows) {
    const int64_t steps = row.passes * (objective.contrast() ? 2 : 1);
    const auto part = [&](const at::Tensor& table, int64_t line) {
      const size_t count = line < table.size(0) ? steps : 0;
      return count == 0 ? std::span<float>()
                        : std::span(table[line].data_ptr<float>() + first, count);
    };
    objective.weigh(row.item, part(values, 0), part(values, 1), part(weights, 0), part(weights, 1));
    first += steps;
  }
  return weights.to(terms.device());
}

}  // namespace

void train_on(
    const Architecture& sizes,
    rd::torch::TrainingState& training,
    const Batch& batch,
    const Schedule& schedule,
    double nft_beta,
    const rd::Objective& objective) {
  const at::AutoGradMode keeps_activations(!objective.score_only());
  const Network network(sizes, training.optimiser().parameters());
  const Passes passes(batch, schedule, objective.contrast(), network.device());
  at::Tensor of_reference;
  if (objective.wants_kl()) {
    if (training.reference().empty()) {
      throw rd::Error(RD_FATAL, "KL needs a reference, and `begin` was not asked to keep one");
    }
    of_reference = passes.velocities(Network(sizes, training.reference()));
  }
  const at::Tensor velocities = passes.velocities(network);
  std::vector<at::Tensor> lines;
  if (objective.contrast()) {
    const at::Tensor lagging = training.lagging().empty()
                                   ? velocities.detach()
                                   : passes.velocities(Network(sizes, training.lagging()));
    lines.push_back(passes.contrast(velocities, lagging, nft_beta));
  } else {
    lines.push_back(passes.logp(velocities, objective.centred()));
  }
  if (objective.wants_kl()) {
    const at::Tensor kl = passes.kl(velocities, of_reference);
    lines.push_back(objective.contrast() ? at::stack({kl, kl}, 1).flatten() : kl);
  }
  const at::Tensor terms = at::stack(lines);
  const at::Tensor weights = weigh(batch, objective, terms);
  if (!objective.score_only()) {
    training.optimiser().accumulate([&] { terms.backward(weights); });
  }
}

}  // namespace flow
