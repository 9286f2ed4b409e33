// The weights that a model or a stage starts from, when they are a checkpoint's: `from_run` and
// `from_stage`.
#pragma once

#include "stages/train/trained_weights.hpp"
#include "stages/train/training.hpp"

namespace redraft {

/// A model's `from_run`, found in the other run's folder.
class StartWeights {
 public:
  /// Throws a UsageError when there is no such checkpoint, or it is another model's. Gives `model`
  /// the seed that the other was created with, as what training left frozen may come from that.
  explicit StartWeights(ModelSpec& model);

  const ModelSpec& model() const { return *model_; }

  /// A `from_run` that names these weights from any folder.
  std::string resolved() const;

  /// The same wherever the weights are.
  const std::string& digest() const { return digest_; }

  /// Into the model as it was created.
  void load(Session& session) const;

 private:
  const Setting& key() const { return model_->choice.table.at("from_run"); }
  std::string current_digest() const;

  const ModelSpec* model_;
  std::filesystem::path run_;
  StageRow stage_;  ///< With the step of the checkpoint.
  std::optional<StoredPolicy> stored_;
  std::string digest_;
  Value frozen_digest_;  ///< Of what the other model loaded, if the run knows it.
};

/// A stage's `from_stage`.
struct Start {
  const TrainingStage* stage;
  bool best;
};

/// Nothing without that key. Throws a UsageError unless it names one of `earlier`, which trains a
/// model that `stage` calls.
std::optional<Start> start_of(const Stage& stage, std::span<const std::unique_ptr<Stage>> earlier);

}  // namespace redraft
