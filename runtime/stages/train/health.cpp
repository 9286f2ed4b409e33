#include "stages/train/health.hpp"

#include <fmt/format.h>

#include <ranges>
#include <unordered_map>

#include "base/console.hpp"
#include "base/digest.hpp"
#include "catalog/identity.hpp"

namespace redraft {

namespace {

/// The latest steps in a row that gave nearly nothing but one reply.
struct Streak {
  std::string reply;
  int64_t steps = 0;
  int64_t items = 0;
  int64_t replies = 0;
  int64_t alike = 0;

  static Streak from(const Value& stored) {
    if (stored.is_null()) {
      return {};
    }
    return {
        stored["reply"].text(),
        stored["steps"].integer(),
        stored["items"].integer(),
        stored["replies"].integer(),
        stored["alike"].integer()};
  }

  Value to_value() const {
    return Record{
        {"reply", reply},
        {"steps", steps},
        {"items", items},
        {"replies", replies},
        {"alike", alike}};
  }

  /// Nothing when the step breaks it.
  std::optional<Streak> with(const Replies& step) const {
    const Streak longer{
        step.commonest,
        steps + 1,
        items + step.items,
        replies + step.count,
        alike + step.commonest_count};
    const bool holds = step.count > 0 && (steps == 0 || reply == step.commonest) &&
                       100 * longer.alike >= 98 * longer.replies;
    return holds ? std::optional(longer) : std::nullopt;
  }

  /// Where most items have one right answer, a long stage meets short streaks by chance.
  bool is_collapse(int64_t steps_so_far) const {
    return steps >= 10 && items >= 48 && (10 * steps >= steps_so_far || items >= 512);
  }
};

void raise_warning(
    const std::string& stage,
    const std::string& kind,
    int64_t step,
    const std::string& message,
    TrainingNotes& notes) {
  notes.warnings.set(kind, Record{{"step", step}, {"message", message}});
  console::warn(fmt::format("{}: {}", stage, message));
}

/// By name, the mean of each reward or loss over the `steps` that end with `last`, counted from 1.
std::map<std::string, double> mean_scores(
    const std::vector<MetricRow>& rows, int64_t last, int64_t steps) {
  std::map<std::string, std::pair<double, int64_t>> sums;
  for (const MetricRow& row : rows) {
    if (row.step < last && row.step >= last - steps && row.n > 0 &&
        !row.name.starts_with("train/")) {
      sums[row.name].first += row.mean * static_cast<double>(row.n);
      sums[row.name].second += row.n;
    }
  }
  std::map<std::string, double> means;
  for (const auto& [name, sum] : sums) {
    means[name] = sum.first / static_cast<double>(sum.second);
  }
  return means;
}

}  // namespace

Replies::Replies(const std::vector<Group>& groups) {
  std::set<int64_t> positions;
  std::ranges::transform(groups, std::inserter(positions, positions.end()), &Group::position);
  items = std::ssize(positions);
  std::unordered_map<std::string_view, int64_t> counts;
  double nll = 0;
  int64_t steps = 0;
  for (const Episode& episode : episodes_of(groups)) {
    nll += episode.nll;
    steps += episode.steps();
    longest = std::max(longest, episode.steps());
    count += episode.reply.empty() ? 0 : 1;
    if (!episode.reply.empty() && ++counts[episode.reply] > commonest_count) {
      commonest = episode.reply;
      ++commonest_count;
    }
  }
  if (steps > 0) {
    entropy = nll / static_cast<double>(steps);
  }
}

Record reply_ports(const Record& output) {
  return {{"verdict", output["verdict"]}, {"reply", output["reply"]}};
}

std::string describe_reply(const Record& output, const Rollout& rollout) {
  if (const Value& verdict = output["verdict"]; verdict.kind() == RD_BOOL) {
    return verdict.boolean() ? "the verdict yes" : "the verdict no";
  }
  if (const Value& text = output["reply"]; text.kind() == RD_TEXT) {
    constexpr size_t longest = 160;  // It goes to every rank.
    return text.text().size() <= longest
               ? fmt::format("the reply \"{}\"", text.text())
               : fmt::format("the reply \"{:.100}\" {:.16}", text.text(), digest(text.text()));
  }
  Record drawn = rollout.record.record();
  drawn.set("logp", {});
  drawn.set("version", {});
  const auto is_tensor = [](const Value& leaf) { return leaf.kind() == RD_TENSOR; };
  return canonical(drawn).empty() || has_leaf(drawn, is_tensor)
             ? ""
             : fmt::format("one reply (digest {:.16})", digest_of_values(drawn));
}

void watch_for_collapse(
    const std::string& stage,
    const std::string& node,
    int64_t step,
    const Replies& replies,
    TrainingNotes& notes) {
  const std::string kind = "collapse" + node;
  const bool has_warned = !notes.warnings[kind].is_null();
  std::optional<Streak> streak = Streak::from(notes.streaks["streak" + node]).with(replies);
  if (!streak && has_warned) {
    notes.warnings.set(kind, {});
    console::info(fmt::format("{}: the replies of step {} differ again", stage + node, step));
  }
  streak = streak ? streak : Streak().with(replies);
  notes.streaks.set("streak" + node, streak ? streak->to_value() : Value());
  if (streak && !has_warned && streak->is_collapse(step)) {
    const std::string message = fmt::format(
        "the policy has collapsed: in steps {} to {}, {} of its {} rollouts on {} items gave "
        "{:.100}. Unless that is right for every item, try a lower learning rate or a 'kl' above "
        "0, and check that the reward does not favour one reply",
        step - streak->steps + 1,
        step,
        streak->alike,
        streak->replies,
        streak->items,
        console::printable(streak->reply));
    raise_warning(stage + node, kind, step, message, notes);
  }
}

void watch_for_divergence(
    const Database& run,
    const StageRow& stage,
    const Validation& validation,
    TrainingNotes& notes) {
  const std::optional<Validation::Fall> fall = validation.fall(notes);
  if (!fall || !notes.warnings["divergence"].is_null()) {
    return;
  }
  const int64_t span = validation.every();
  const std::vector<MetricRow> rows = run.metrics(stage.name, fall->from_step - span);
  const std::map<std::string, double> before = mean_scores(rows, fall->from_step, span);
  const bool is_loss = stage.settings["kind"] == Value("sft");
  for (const auto& [name, now] : mean_scores(rows, stage.step, span)) {
    const auto was = before.find(name);
    if (was != before.end() && (is_loss ? now < was->second : now > was->second)) {
      const std::string message = fmt::format(
          "from step {} to step {} the training {} from {:.3f} to {:.3f}, while the validation "
          "metric '{}' {} from {:.3f} to {:.3f}. The model may be {}",
          fall->from_step,
          stage.step,
          is_loss ? "loss fell" : fmt::format("reward '{}' rose", name),
          was->second,
          now,
          fall->metric,
          fall->to < fall->from ? "fell" : "worsened",
          fall->from,
          fall->to,
          is_loss ? "overfitting" : "overfitting, or gaming that reward");
      return raise_warning(stage.name, "divergence", stage.step, message, notes);
    }
  }
}

Record StepTimes::totals(double saving) const {
  Record totals{{std::string(timing_prefix), clock_.seconds()}};
  for (const auto& [path, spent] : times_.to_record()) {
    totals.set(fmt::format("{}/{}", timing_prefix, path), spent["seconds"]);
  }
  totals.set(fmt::format("{}/(saving)", timing_prefix), saving);
  return totals;
}

std::vector<MetricRow> StepTimes::lap(int64_t step, double saving) {
  const Record earlier = std::exchange(before_, totals(saving));
  std::vector<MetricRow> rows;
  for (const auto& [name, seconds] : before_) {
    const Value& was = earlier[name];
    rows.push_back({step, name, seconds.number() - (was.is_null() ? 0 : was.number())});
  }
  return rows;
}

}  // namespace redraft
