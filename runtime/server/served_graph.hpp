// A graph as an endpoint: the fields that it takes, and the ports that it gives.
#pragma once

#include "stages/stage.hpp"

namespace redraft::server {

/// A stage whose items come from requests.
class ServedGraph final : public Stage {
 public:
  struct Output {
    std::string node;  ///< "out" for the graph's own ports.
    Port port;
  };

  /// It runs the graph as the stage `like` does, which may be null. Throws a UsageError if a
  /// request could have it open a file.
  ServedGraph(const Graph& graph, const Stage* like);

  /// Those of an item that it reads, each with the type that its ports want.
  const std::vector<Port>& fields() const { return fields_; }

  /// A lane's result has a reading for each.
  const std::vector<Output>& outputs() const { return outputs_; }

  /// What a bad reply scores at a place within one of the outputs; null if nothing says.
  Value lowest_at(size_t output, std::span<const std::string> path) const;

  /// The most items that share a call.
  size_t window_size() const { return window_size_; }

  bool has_remote_models() const { return concurrency() > 0; }
  int64_t most_windows() const;

  Task<std::vector<LaneResult>> run_window(const std::vector<Lane>& lanes) const;

  std::string describe() const override { return "served"; }
  std::vector<Phase> phases() const override;
  void load(Session& session) override;

 private:
  void run(const StageContext& /*context*/, StageRow /*state*/) override {
    throw std::logic_error("a served graph belongs to no run");
  }
  void check(const GraphTypes& /*types*/) const override {}

  std::vector<Port> fields_;
  std::vector<Output> outputs_;
  std::vector<Reference> wanted_;
  size_t window_size_;
  std::optional<Scheduler> scheduler_;
};

}  // namespace redraft::server
