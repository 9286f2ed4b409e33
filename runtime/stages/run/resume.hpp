// Whether a config may carry on the run that a folder holds.
#pragma once

#include "stages/run/experiment.hpp"

namespace redraft {

struct Difference {
  std::string path;  ///< The keys that lead to it, joined by dots.
  Value before;
  Value now;

  /// "seed was 1, and is now 2".
  std::string describe() const;
};

/// Nothing when they agree. The order of keys does not matter. `path` is that of the two values.
std::optional<Difference> first_difference(
    const Value& before, const Value& now, const std::string& path = "");

/// Those of a stage's settings that its results depend on.
Value stage_identity(const Value& settings);

/// By section of the config, the data sets, models and graphs that the stage's results rest on.
std::map<std::string, std::set<std::string>> parts_used_by(const Stage& stage);

/// By `use`, the defaults that the run in `folder` began with and that a plugin has changed since.
/// Throws a UsageError for one that the plugin no longer takes.
Record changed_defaults(const Experiment& experiment, RunFolder& folder);

/// How a model differs from the run's `model` in what a checkpoint rests on.
std::optional<Difference> difference_in_model(
    const Database& run, const std::string& model, const Choice& choice);

/// Says how the config differs from the one that the run's stages were begun with; nothing when
/// they may go on. What no begun stage uses may change freely, and a stage may be longer: see
/// continuing.hpp.
std::optional<std::string> obstacle_to_resuming(
    const Experiment& experiment, const Database& run, const Value& identity_now);

/// Throws a UsageError that tells of the change, and of the ways to go on.
[[noreturn]] void refuse_to_resume(const RunFolder& folder, const std::string& change);

}  // namespace redraft
