#include "stages/train/pooling.hpp"

namespace redraft {

namespace {

Value to_value(const FailurePtr& failure) {
  return failure ? Value(List{failure->status, failure->node, failure->message}) : Value();
}

FailurePtr failure_from(const Value& value) {
  if (value.is_null()) {
    return nullptr;
  }
  const List& parts = value.list();
  return std::make_shared<Failure>(
      static_cast<rd_status>(parts[0].integer()), parts[1].text(), parts[2].text());
}

Value to_value(const Group& group) {
  List episodes;
  for (const Episode& episode : group.episodes) {
    episodes.emplace_back(
        List{
            episode.lane,
            List(episode.lengths.begin(), episode.lengths.end()),
            episode.nll,
            List(episode.rewards.begin(), episode.rewards.end()),
            episode.penalty,
            to_value(episode.fault),
            to_value(episode.bad_reply),
            episode.reply});
  }
  return List{group.id, group.position, std::move(episodes)};
}

Group group_from(const List& parts) {
  Group group{.id = parts[0].text(), .position = parts[1].integer(), .is_own = false};
  for (const Value& value : parts[2].list()) {
    const List& fields = value.list();
    Episode& episode = group.episodes.emplace_back(fields[0].integer());
    std::ranges::transform(fields[1].list(), std::back_inserter(episode.lengths), &Value::integer);
    episode.nll = fields[2].number();
    std::ranges::transform(fields[3].list(), std::back_inserter(episode.rewards), &Value::number);
    episode.penalty = fields[4].number();
    episode.fault = failure_from(fields[5]);
    episode.bad_reply = failure_from(fields[6]);
    episode.reply = fields[7].text();
  }
  return group;
}

/// What the other ranks give.
List from_others(const ranks::Team& team, const Value& own) {
  List all = team.all_gather(own);
  all.erase(all.begin() + team.rank());
  return all;
}

}  // namespace

void pool_groups(const ranks::Team& team, std::vector<Group>& groups) {
  if (team.size() == 1) {
    return;
  }
  List own;
  std::ranges::transform(groups, std::back_inserter(own), [](auto& one) { return to_value(one); });
  for (const Value& theirs : from_others(team, own)) {
    for (const Value& group : theirs.list()) {
      groups.push_back(group_from(group.list()));
    }
  }
  std::ranges::stable_sort(groups, {}, &Group::position);
}

void pool_totals(TrainingStep& step, std::span<MetricRow> totals) {
  const ranks::Team& team = step.context.team;
  if (team.size() == 1) {
    return;
  }
  List failed;
  for (const ItemRow& row : step.failed_items) {
    failed.emplace_back(List{row.position, row.id, row.status, row.details});
  }
  List sums;
  for (const MetricRow& total : totals) {
    sums.emplace_back(List{total.mean, total.n, total.failed});
  }
  for (const Value& theirs : from_others(team, Record{{"failed", failed}, {"sums", sums}})) {
    for (const Value& item : theirs["failed"].list()) {
      const List& row = item.list();
      step.failed_items.push_back(
          {row[0].integer(), row[1].text(), row[2].text(), row[3].record()});
    }
    for (size_t i = 0; i < totals.size(); ++i) {
      const List& sum = theirs["sums"].list()[i].list();
      totals[i].mean += sum[0].number();
      totals[i].n += sum[1].integer();
      totals[i].failed += sum[2].integer();
    }
  }
  std::ranges::stable_sort(step.failed_items, {}, &ItemRow::position);
}

}  // namespace redraft
