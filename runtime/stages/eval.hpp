// Runs every item through the graph once, and stores all that happened to it.
#pragma once

#include "stages/metric.hpp"
#include "stages/stage.hpp"

namespace redraft {

class EvalStage final : public Stage {
 public:
  EvalStage(const Setting& table, const StageScope& scope);

  std::string describe() const override;
  void run(Session& session, RunFolder& folder, StageRow state) override;

 private:
  void check(const GraphTypes& types) const override;
  std::vector<Reference> wanted() const;
  std::vector<ItemRow> run_batch(
      const Session& session, const RunFolder& folder, const std::vector<int64_t>& positions) const;
  ItemRow to_row(const Item& item, const LaneResult& result, const RunFolder& folder) const;

  bool warn_if_below_lowest(const std::string& scored, double score) const;

  Dataset& dataset() const { return *sources().front().dataset; }

  std::vector<Metric> metrics_;
  std::vector<Reference> by_;
  std::vector<Reference> gallery_;
  int64_t batch_;
};

}  // namespace redraft
