// Trains one node to give the outputs that its items demonstrate. No other node runs.
#pragma once

#include "stages/train/training.hpp"

namespace redraft {

class SftStage final : public TrainingStage {
 public:
  SftStage(const Setting& table, const StageScope& scope);

  std::string describe() const override { return describe_training(); }
  std::vector<Phase> phases() const override;
  std::vector<const ModelSpec*> models() const override { return {&trained().model()}; }

 private:
  void check(const GraphTypes& types) const override;
  std::vector<Input> targets() const override { return targets_; }
  void take_step(TrainingStep& step) override;

  const TrainedNode& trained() const { return trained_parts().nodes.front(); }

  Reduction reduction_;
  std::vector<Input> targets_;
};

}  // namespace redraft
