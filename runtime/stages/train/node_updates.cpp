#include "stages/train/node_updates.hpp"

namespace redraft {

NodeUpdates::NodeUpdates(
    const Learner& learner, Policy& policy, std::span<Group> groups, int64_t updates)
    : learner_(learner), policy_(policy) {
  const auto end_of = [&](int64_t parts) {
    return groups.begin() + parts * std::ssize(groups) / updates;
  };
  for (int64_t part = 0; part < updates; ++part) {
    minibatches_.emplace_back(
        objective(), learner.sampling(), std::span(end_of(part), end_of(part + 1)));
    if (part > 0) {  // The first is scored by its own update.
      minibatches_.back().score(policy);
    }
  }
}

void NodeUpdates::accumulate(int64_t part, double shared_divisor) {
  if (divisor(part) == 0) {
    return;
  }
  const LossTerms terms = minibatches_[part].accumulate(policy_, shared_divisor / divisor(part));
  if (terms.steps > 0 && !largest_norm_ && objective().kind != ClippedObjective::Kind::nft) {
    first_gap_ = terms.largest_gap;
  }
  total_ += terms;
  divisor_ += divisor(part);
}

void NodeUpdates::note_update(double gradient_norm) {
  largest_norm_ = std::max(gradient_norm, largest_norm_.value_or(0));
}

void NodeUpdates::report(TrainingStep& step) const {
  const List own{total_.loss, total_.kl, total_.steps, total_.clipped, first_gap_.value_or(-1)};
  LossTerms total{.largest_gap = -1};
  for (const Value& theirs : step.context.team.all_gather(own)) {
    const List& terms = theirs.list();
    total +=
        {terms[0].number(),
         terms[1].number(),
         terms[2].integer(),
         terms[3].integer(),
         terms[4].number()};
  }
  if (total.largest_gap >= 0) {
    learner_.note(step, "logp_gap", total.largest_gap);
  }
  if (total.steps > 0) {
    learner_.note(step, "loss", total.loss / divisor_);
    learner_.note(step, "gradient_norm", largest_norm_.value());
    learner_.note(step, "clipped", share(total.clipped, total.steps));
    learner_.note(step, "kl", total.kl * share(1, total.steps));
  }
}

}  // namespace redraft
