#include "stages/item_scores.hpp"

#include <fmt/format.h>

#include <cmath>

#include "base/fields.hpp"
#include "base/json.hpp"

namespace redraft {

namespace {

FailurePtr fault_at(const Reference& port, std::string message) {
  return std::make_shared<Failure>(RD_BAD_INPUT, port.text, std::move(message));
}

/// 1 - C(samples - passes, k) / C(samples, k), as a product that cannot overflow.
double pass_at_k(int64_t samples, int64_t passes, int64_t k) {
  double none = 1;
  for (int64_t left = samples; left > samples - passes && none > 0; --left) {
    none *= static_cast<double>(left - k) / static_cast<double>(left);
  }
  return 1 - none;
}

FailurePtr check_on_scale(const Metric& metric, const Reference& port, const Value& value) {
  if (FailurePtr failure = check_score(port, value)) {
    return failure;
  }
  if (metric.pass_at > 0 && !metric.threshold && !as_truth(value)) {
    return fault_at(
        port,
        fmt::format(
            "the score {} is no pass or fail; give the metric a 'threshold'", value.number()));
  }
  if (!metric.percent_of) {
    return nullptr;
  }
  const auto [low, high] = *metric.percent_of;
  if (value.number() >= low && value.number() <= high) {
    return nullptr;
  }
  return fault_at(
      port,
      fmt::format("the score {} is outside 'percent_of', {} to {}", value.number(), low, high));
}

}  // namespace

FailurePtr check_score(const Reference& port, const Value& value) {
  if (value.is_number() && std::isfinite(value.number())) {
    return nullptr;
  }
  const std::string given =
      value.is_number() ? fmt::to_string(value.number()) : rd::kind_name(value.kind());
  return fault_at(port, "a score must be a finite number, but this is " + given);
}

ItemScores::Target ItemScores::Target::part(const std::string& key) const {
  return {metric, port, fmt::format("{}.{}", name, key), field_scale(lowest, key)};
}

void ItemScores::add(
    const Metric& metric, const Reference& port, const Reading& reading, const Value& lowest) {
  add_reading({metric, port, metric.name, lowest}, reading);
}

void ItemScores::add_reading(const Target& target, const Reading& reading) {
  const auto& [value, failure] = reading;
  if (!failure) {
    add_value(target, value);
  } else if (!failure->tested) {
    add_failure(target);
  } else if (!reading.has_elements()) {
    add_lowest(target);
  } else {
    for (size_t i = 0; i < value.list().size(); ++i) {
      add_reading(target, reading.element(i));
    }
  }
}

void ItemScores::add_predictions(
    const Metric& metric, const Reference& port, const Reading& reading, const Reading& truth) {
  if (!reading.has_elements() && !truth.has_elements()) {
    // Where a bad reply has left no truth, as with no picture to check, nothing can be wrong.
    if (!truth.failure) {
      add_prediction({metric, port, metric.name}, reading, truth.value);
    } else if (!truth.failure->tested) {
      note_failure(metric, metric.name);
    }
    return;
  }
  const size_t count = (reading.has_elements() ? reading : truth).value.list().size();
  if (truth.has_elements() && truth.value.list().size() != count) {
    const std::string message = fmt::format(
        "it has {} truth(s) for the {} value(s) of {}",
        truth.value.list().size(),
        count,
        port.text);
    fault_ = blame(fault_, fault_at(*metric.truth, message));
    return note_failure(metric, metric.name);
  }
  for (size_t i = 0; i < count; ++i) {
    add_predictions(metric, port, reading.element(i), truth.element(i));
  }
}

void ItemScores::add_prediction(const Target& target, const Reading& reading, const Value& truth) {
  if (is_blank_value(truth)) {
    return;
  }
  const std::optional<bool> right = as_truth(truth);
  if (!right) {
    const std::string message = "a truth must be yes or no, but this is " + to_json(truth);
    fault_ = blame(fault_, fault_at(*target.metric.truth, message));
    return note_failure(target.metric, target.name);
  }
  FailurePtr failure = reading.failure;
  if (!failure && reading.value.is_null()) {
    return;
  }
  if (!failure) {
    failure = check_score(target.port, reading.value);
    fault_ = blame(fault_, failure);
  }
  if (failure && !failure->tested) {
    note_failure(target.metric, target.name);
    if (target.metric.on_failure != Metric::OnFailure::lowest) {
      return;
    }
  }
  column(predictions_, target.name).emplace_back(List{failure ? Value() : reading.value, *right});
}

/// A null among the samples is a bad reply, which may have taken the place of several.
void ItemScores::estimate_passes(const Metric& metric) {
  const auto passes = [&](const Value& sample) {
    return !sample.is_null() && sample.number() >= metric.threshold.value_or(1);
  };
  for (auto& [name, samples] : scores_) {
    if (!is_within(name, metric.name) || is_omitted(name)) {
      continue;
    }
    const int64_t passed = std::ranges::count_if(samples, passes);
    if (std::ssize(samples) >= metric.pass_at ||
        (passed == 0 && std::ranges::any_of(samples, &Value::is_null))) {
      samples = List(1, pass_at_k(std::ssize(samples), passed, metric.pass_at));
      continue;
    }
    const std::string message = fmt::format(
        "'pass_at' is {}, but the item has {} sample(s)", metric.pass_at, samples.size());
    fault_ = blame(fault_, fault_at(metric.ports.front(), message));
    note_failure(metric, name);
    omitted_.push_back(name);
  }
}

void ItemScores::add_value(const Target& target, const Value& value) {
  if (value.is_null()) {
    return;  // Its node was skipped.
  }
  if (value.kind() == RD_LIST) {
    for (const Value& element : value.list()) {
      add_value(target, element);
    }
  } else if (value.kind() == RD_RECORD) {
    for (const auto& [key, field] : value.record()) {
      add_value(target.part(key), field);
    }
  } else if (const FailurePtr failure = check_on_scale(target.metric, target.port, value)) {
    fault_ = blame(fault_, failure);
    add_failure(target);
  } else if (const auto& ends = target.metric.percent_of) {
    const double share = (value.number() - ends->first) / (ends->second - ends->first);
    column(scores_, target.name).emplace_back(100 * share);
  } else {
    column(scores_, target.name).push_back(value);
  }
}

void ItemScores::note_failure(const Metric& metric, const std::string& name) {
  if (std::ranges::find(unscored_, Value(name)) == unscored_.end()) {
    unscored_.emplace_back(name);
  }
  if (metric.on_failure == Metric::OnFailure::omit_item) {
    omitted_.push_back(name);
  }
}

void ItemScores::add_failure(const Target& target) {
  note_failure(target.metric, target.name);
  if (target.metric.on_failure == Metric::OnFailure::lowest) {
    add_lowest(target);
  }
}

void ItemScores::add_lowest(const Target& target) {
  if (target.lowest.kind() == RD_RECORD) {
    for (const auto& [key, field] : target.lowest.record()) {
      add_lowest(target.part(key));
    }
    return;
  }
  List& scores = column(scores_, target.name);
  if (target.metric.pass_at > 0) {
    scores.emplace_back();
    return;
  }
  if (target.lowest.is_null()) {
    const Value& earlier = provisional_[target.name];
    List places = elements_of(earlier);
    places.emplace_back(scores.size());
    provisional_.set(target.name, std::move(places));
  }
  scores.emplace_back(target.lowest.is_null() ? 0.0 : target.lowest.number());
}

List& ItemScores::column(Columns& columns, const std::string& name) {
  const auto found = std::ranges::find(columns, name, &Columns::value_type::first);
  return (found != columns.end() ? *found : columns.emplace_back(name, List())).second;
}

bool ItemScores::is_omitted(const std::string& name) const {
  return std::ranges::any_of(
      omitted_, [&](const std::string& whole) { return is_within(name, whole); });
}

Record ItemScores::scores() const {
  Record record;
  for (const auto& [name, values] : scores_) {
    if (!is_omitted(name)) {
      record.set(name, values.size() == 1 ? values.front() : values);
    }
  }
  return record;
}

Record ItemScores::accuracies(std::span<const Metric> metrics) const {
  Record record;
  for (const auto& [name, pairs] : predictions()) {
    const std::optional<double> threshold =
        std::ranges::find(metrics, name, &Metric::name)->threshold;
    const auto is_a_score = [](const Value& pair) {
      return pair.list()[0].is_number() && pair.list()[0].kind() != RD_BOOL;
    };
    const auto is_right = [&](const Value& pair) {
      const Value& given = pair.list()[0];
      return !given.is_null() &&
             (given.number() >= threshold.value_or(1)) == pair.list()[1].boolean();
    };
    if (threshold || std::ranges::none_of(pairs.list(), is_a_score)) {
      const auto right = static_cast<double>(std::ranges::count_if(pairs.list(), is_right));
      record.set(name + ".accuracy", right / static_cast<double>(pairs.list().size()));
    }
  }
  return record;
}

Record ItemScores::predictions() const {
  Record record;
  for (const auto& [name, pairs] : predictions_) {
    if (!is_omitted(name)) {
      record.set(name, pairs);
    }
  }
  return record;
}

}  // namespace redraft
