#include "host/ranks/data_parallel.hpp"

#include <fmt/format.h>

#include <cmath>

#include "base/console.hpp"
#include "host/isolation/training_messages.hpp"
#include "host/ranks/messages.hpp"

namespace redraft::ranks {

namespace {

bool norms_agree(double one, double other) {
  constexpr double rounding = 1e-3;
  if (!std::isfinite(one) || !std::isfinite(other)) {
    return std::isfinite(one) == std::isfinite(other);
  }
  return std::abs(one - other) <= rounding * std::max(one, other);
}

}  // namespace

DataParallel::DataParallel(Job& job, Instance& instance)
    : job_(job), instance_(instance), sum_(job) {
  instance_.set_dispatcher(this);
}

DataParallel::~DataParallel() {
  instance_.set_dispatcher(nullptr);
}

Record DataParallel::with_model(Record request) const {
  request.set("model", instance_.name());
  return request;
}

std::vector<Result> DataParallel::scatter(
    const Record& request, const Shards& shards, Rpc rpc, const LocalCall& here) {
  rpc.requests.resize(shards.size());
  size_t count = 0;
  for (size_t rank = 0; rank < shards.size(); ++rank) {
    if (!shards[rank].empty()) {
      count = std::max(count, shards[rank].positions.back() + 1);
      rpc.requests[rank] = with_model(request);
      rpc.requests[rank].set("items", requests_to_list(shards[rank].work));
    }
  }
  std::vector<Result> results(count);
  const auto keep = [&](size_t position, Result result) { results[position] = std::move(result); };
  rpc.local = [&] {
    shards[0].scatter(here(shards[0].work), keep);
    return Record();
  };
  rpc.interruptible = true;
  const std::vector<Record> outputs = job_.run(rpc);
  for (size_t rank = 1; rank < shards.size(); ++rank) {
    if (!shards[rank].empty()) {
      shards[rank].scatter(results_from(outputs[rank]["results"].list()), keep);
    }
  }
  return results;
}

std::vector<Result> DataParallel::call(
    Requests requests, const CallMode& mode, const LocalCall& here) {
  const std::scoped_lock lock(mutex_);
  const Shards shards = shard(requests, job_.size());
  std::vector<Result> results = scatter(
      {{"type", "call"}, {"flags", mode.flags}, {"sampling", mode.sampling}}, shards, {}, here);
  if ((mode.flags & RD_CALL_ROLLOUTS) != 0) {
    if (std::exchange(weights_changed_, false)) {
      sampled_on_.clear();
    }
    add_affinity(sampled_on_, shards);
  }
  for (size_t rank = 1; rank < shards.size() && mode.supervisor != nullptr; ++rank) {
    for (const size_t position : shards[rank].positions) {
      const Supervisor::Reply reply{requests[position], mode.sampling, results[position]};
      mode.supervisor->settle({&reply, 1});
    }
  }
  return results;
}

std::vector<Result> DataParallel::train(
    Requests requests,
    const Record& sampling,
    uint32_t flags,
    const Weigh& weigh,
    const LocalCall& here) {
  const std::scoped_lock lock(mutex_);
  const bool divisible =
      (flags & (RD_TRAIN_CHECK_ONLY | RD_TRAIN_SCORE_ONLY)) != 0 || sums_gradients();
  const Shards shards =
      divisible ? shard(requests, job_.size(), sampled_on_) : replicate(requests, job_.size());
  const auto on_query = [&](int rank, const Record& query) {
    const size_t position = shards[rank].positions.at(query["handle"].integer());
    return child::answer_weigh_message(
        query, flags, [&](const rd_steps& steps) { weigh(position, steps); });
  };
  return scatter(
      {{"type", "train"}, {"flags", flags}, {"sampling", sampling}},
      shards,
      {.on_query = on_query},
      here);
}

bool DataParallel::sums_gradients() {
  if (!sums_gradients_) {
    Policy policy(instance_);
    const std::optional<std::string> obstacle = obstacle_to_summing(policy);
    if (obstacle) {
      console::warn(
          fmt::format(
              "the gradients of '{}' cannot be summed across ranks ({}), so every rank trains on "
              "every item, and only its calls are divided",
              instance_.name(),
              *obstacle));
    }
    sums_gradients_ = !obstacle;
  }
  return *sums_gradients_;
}

void DataParallel::borrow_gradients() {
  Policy policy(instance_);
  const std::vector<Record> layouts =
      job_.broadcast(with_model({{"type", "gradients"}}), [&] { return sum_.borrow(policy); });
  for (size_t rank = 1; rank < layouts.size(); ++rank) {
    if (layouts[rank] != layouts[0]) {
      instance_.throw_fatal(
          RD_FATAL,
          fmt::format(
              "its gradients have other names or shapes on rank {}; `gradients` must give every "
              "parameter's, in one order, with zeros where nothing was added",
              rank));
    }
  }
}

double DataParallel::step(const rd_update& update, const std::function<double()>& here) {
  const std::scoped_lock lock(mutex_);
  weights_changed_ = true;
  Record request = with_model(child::step_message(update));
  if (sums_gradients()) {
    borrow_gradients();
    request.set("sum", sum_.unique_id());
  }
  const std::vector<Record> outputs = job_.broadcast(request, [&] {
    if (const Value* unique_id = request.find("sum")) {
      sum_.all_reduce(unique_id->bytes());
    }
    return Record{{"gradient_norm", here()}};
  });
  const double norm = outputs[0]["gradient_norm"].number();
  for (size_t rank = 1; rank < outputs.size(); ++rank) {
    if (const double theirs = outputs[rank]["gradient_norm"].number(); !norms_agree(norm, theirs)) {
      instance_.throw_fatal(
          RD_FATAL,
          fmt::format(
              "its gradient's norm is {:.6g} on rank 0 and {:.6g} on rank {}, so their weights "
              "have parted; `gradients` must give the tensors that `step` applies, and not copies",
              norm,
              theirs,
              rank));
    }
  }
  return norm;
}

void DataParallel::begin(bool keep_reference, const std::function<void()>& here) {
  reset({{"type", "begin"}, {"keep_reference", keep_reference}}, here);
}

void DataParallel::load(const std::filesystem::path& folder, const std::function<void()>& here) {
  reset({{"type", "load"}, {"folder", folder.native()}}, here);
}

void DataParallel::reset(Record request, const std::function<void()>& here) {
  const std::scoped_lock lock(mutex_);
  sampled_on_.clear();
  job_.broadcast(with_model(std::move(request)), [&] {
    here();
    return Record();
  });
}

}  // namespace redraft::ranks
