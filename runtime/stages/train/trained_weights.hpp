// A run's trained weights, loaded again or written out for other programs.
#pragma once

#include <optional>

#include "engine/session.hpp"
#include "store/database.hpp"

namespace redraft {

/// One model's part of a checkpoint.
struct StoredPolicy {
  /// Of the stage's step.
  StoredPolicy(
      const std::filesystem::path& run,
      const Database& database,
      const StageRow& stage,
      const std::string& model);

  std::filesystem::path checkpoint;
  std::filesystem::path folder;
};

/// The names of the models whose weights the stage's checkpoints hold, in order.
std::vector<std::string> models_trained_by(const Database& run, const std::string& stage);

/// Gives the model those weights, without the optimiser's state. Throws an rd::Error
/// when the checkpoint is damaged.
void load_weights(Session& session, const ModelSpec& model, const StoredPolicy& stored);

/// The seed that the run's model was created with.
uint64_t seed_of_model(const Database& run, const std::string& model);

struct WeightsExport {
  std::filesystem::path run;
  std::filesystem::path to;          ///< Must be absent or empty, and appears whole or not at all.
  std::string form;                  ///< See rd_weights.
  std::optional<std::string> model;  ///< Default: the only one that was trained.
  std::optional<std::string> stage;  ///< Default: the last that trained the model.
  std::optional<std::string> step;   ///< "best", or a kept one. Default: the latest.
};

/// Returns the stage and the step whose checkpoint it was. Throws a UsageError when there is none.
StageRow export_trained_weights(WeightsExport wanted, const Database& database, Engine& engine);

}  // namespace redraft
