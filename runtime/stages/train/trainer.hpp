// One rank's part in a training stage. Every rank of the team takes each step, on items of its own;
// rank 0 says when, and alone stores what came of it.
#pragma once

#include "stages/train/forwarding.hpp"
#include "stages/train/training.hpp"

namespace redraft {

class Trainer {
 public:
  /// On rank 0, once the policies are as `state` has them. Has the others make theirs.
  Trainer(TrainingStage& stage, const StageContext& context, const StageRow& state);

  /// On another rank, for that request.
  Trainer(TrainingStage& stage, RankContext context, const Record& request);

  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;
  ~Trainer();

  /// For each later request from rank 0, which has the type "training", until "close".
  Record answer(const Record& request);

  // The rest are for rank 0.

  TrainingStep begin_step(int64_t index) { return {index, context_, policies_, order_, ahead_}; }
  void take(TrainingStep& step);

  /// The items of the steps so far.
  int64_t drawn() const { return order_.drawn() - ahead_.size() * stage_.batch(); }

  /// Adds what was drawn for the steps from `step` on.
  void save_pending(const std::filesystem::path& checkpoint, int64_t step);

  /// Runs `work`, such as a validation, while the ranks have nothing else to do.
  void pause_for(const std::function<void()>& work);

 private:
  Trainer(TrainingStage& stage, RankContext context, int64_t drawn);

  void open(const Value& checkpoint);
  std::vector<Record> broadcast(
      const char* what, Record request, const std::function<Record()>& local);
  Record take_usage();
  void add_usage(const Record& report);

  TrainingStage& stage_;
  RankContext context_;
  std::vector<Policy> policies_;
  DataOrder order_;
  std::optional<Forwarding> forwarding_;
  Lookahead ahead_;

  // On another rank, what rank 0 has not yet been told of.
  List reads_;
  std::map<std::string, Usage> reported_usage_;
  Record reported_times_;
};

}  // namespace redraft
