#include "graph/run_state.hpp"

#include "base/fields.hpp"

namespace redraft {

void NodeTimes::Spent::add_under_way(int64_t count, Clock::time_point now) {
  seconds += under_way > 0 ? std::chrono::duration<double>(now - counted_until).count() : 0;
  counted_until = now;
  under_way += count;
}

NodeTimes::Timer::Timer(
    NodeTimes& times,
    const std::string& path,
    const std::string& model,
    size_t items,
    Clock::time_point began)
    : times_(times) {
  const std::scoped_lock lock(times.mutex_);
  node_ = times.place_of(path, model);
  Spent& spent = times.nodes_[node_];
  spent.calls += items > 0 ? 1 : 0;
  spent.items += static_cast<int64_t>(items);
  spent.add_under_way(1, began);
}

NodeTimes::Timer::~Timer() {
  const std::scoped_lock lock(times_.mutex_);
  times_.nodes_[node_].add_under_way(-1, Clock::now());
}

size_t NodeTimes::place_of(const std::string& path, const std::string& model) {
  const auto [place, is_new] = places_.try_emplace(path, nodes_.size());
  if (is_new) {
    nodes_.emplace_back(path, model);
  }
  return place->second;
}

void NodeTimes::add_items(const std::string& path, const std::string& model, int64_t items) {
  const std::scoped_lock lock(mutex_);
  nodes_[place_of(path, model)].items += items;
}

void NodeTimes::continue_from(const Value& earlier) {
  const std::scoped_lock lock(mutex_);
  nodes_.clear();
  places_.clear();
  for (const auto& [path, spent] : fields_of(earlier)) {
    places_[path] = nodes_.size();
    nodes_.push_back(
        {path,
         spent["model"].text(),
         spent["calls"].integer(),
         spent["items"].integer(),
         spent["seconds"].number()});
  }
}

Record NodeTimes::to_record() const {
  const std::scoped_lock lock(mutex_);
  std::vector<Record::Field> fields;
  fields.reserve(nodes_.size());
  for (const Spent& spent : nodes_) {
    fields.emplace_back(
        spent.path,
        Record{
            {"model", spent.model},
            {"calls", spent.calls},
            {"items", spent.items},
            {"seconds", spent.seconds}});
  }
  return Record(std::move(fields));
}

void RunState::halt(const std::exception_ptr& cause) {
  const std::scoped_lock lock(mutex_);
  halted_by_ = halted_by_ ? halted_by_ : cause;
}

void RunState::cancel() {
  halt(std::make_exception_ptr(rd::Error(RD_CANCELLED, "the stage has stopped")));
}

void RunState::resume() {
  const std::scoped_lock lock(mutex_);
  halted_by_ = nullptr;
}

bool RunState::is_halted() const {
  const std::scoped_lock lock(mutex_);
  return halted_by_ != nullptr;
}

void RunState::throw_if_halted() const {
  const std::scoped_lock lock(mutex_);
  if (halted_by_) {
    std::rethrow_exception(halted_by_);
  }
}

}  // namespace redraft
