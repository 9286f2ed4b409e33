#include "host/ranks/data_parallel.hpp"

#include <fmt/format.h>

#include "base/console.hpp"
#include "host/isolation/training_messages.hpp"
#include "host/ranks/gradient_sum.hpp"
#include "host/ranks/messages.hpp"
#include "host/ranks/shards.hpp"

namespace redraft::ranks {

Record DataParallel::with_model(Record request) const {
  request.set("model", instance().name());
  return request;
}

std::vector<Result> DataParallel::call(
    Requests requests, const CallMode& mode, const LocalCall& here) {
  if (job().divides_items || is_alone()) {
    return here(requests);
  }
  const Shards shards = shard(requests, job().size());
  std::vector<Result> results(requests.size());

  Rpc rpc{.requests = std::vector<Record>(shards.size()), .interruptible = true};
  for (size_t rank = 1; rank < shards.size(); ++rank) {
    if (!shards[rank].empty()) {
      rpc.requests[rank] = with_model(
          {{"type", "call"},
           {"flags", mode.flags},
           {"sampling", mode.sampling},
           {"items", requests_to_list(shards[rank].work)}});
    }
  }
  rpc.local = [&] {
    shards[0].scatter(here(shards[0].work), store_in(results));
    return Record();
  };
  const std::vector<Record> outputs = job().run(rpc);
  for (size_t rank = 1; rank < shards.size(); ++rank) {
    if (!shards[rank].empty()) {
      shards[rank].scatter(results_from(outputs[rank]["results"].list()), store_in(results));
    }
    for (size_t i = 0; i < shards[rank].work.size() && mode.supervisor != nullptr; ++i) {
      const size_t position = shards[rank].positions[i];
      const Supervisor::Reply reply{requests[position], mode.sampling, results[position]};
      mode.supervisor->settle({&reply, 1});
    }
  }
  return results;
}

bool DataParallel::sums_gradients() {
  if (!sums_gradients_) {
    Policy policy(instance());
    const std::optional<std::string> obstacle =
        is_sharded() ? std::nullopt : obstacle_to_summing(policy);
    if (obstacle) {
      console::warn(
          fmt::format(
              "the gradients of '{}' cannot be summed across ranks ({}), so from here on rank 0 "
              "trains and calls it alone",
              instance().name(),
              *obstacle));
    }
    sums_gradients_ = !obstacle;
  }
  return *sums_gradients_;
}

double DataParallel::step(const rd_update& update, const std::function<double()>& here) {
  if (job().divides_items) {
    return Replica::step(update, here);
  }
  if (!sums_gradients()) {
    return here();
  }
  double norm = 0;
  on_every_rank(child::step_message(update), [&] { norm = Replica::step(update, here); });
  return norm;
}

void DataParallel::begin(bool keep_reference, const std::function<void()>& here) {
  on_every_rank({{"type", "begin"}, {"keep_reference", keep_reference}}, here);
}

void DataParallel::save(const std::filesystem::path& folder, const std::function<void()>& here) {
  if (is_sharded()) {
    on_every_rank({{"type", "save"}}, [&] { Replica::save(folder, here); });
  } else {
    here();
  }
}

void DataParallel::load(const std::filesystem::path& folder, const std::function<void()>& here) {
  on_every_rank({{"type", "load"}, {"folder", folder.native()}}, here);
}

void DataParallel::on_every_rank(Record request, const std::function<void()>& here) {
  if (is_alone()) {
    return here();
  }
  job().broadcast(with_model(std::move(request)), [&] {
    here();
    return Record();
  });
}

}  // namespace redraft::ranks
