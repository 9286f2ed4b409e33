#include "host/ranks/replica.hpp"

#include <fmt/format.h>

#include <cmath>

#include "base/writing.hpp"
#include "host/isolation/training_messages.hpp"
#include "host/ranks/gradient_sum.hpp"
#include "host/ranks/messages.hpp"

namespace redraft::ranks {

namespace {

template <class Data, void (Collectives::*collective)(Data*, size_t)>
void run_collective(const rd_ranks* ranks, Data* data, size_t part, int32_t device) {
  Job& job = *static_cast<Job*>(ranks->context);
  try {
    Collectives* group = &job.network();
    if (device >= RD_DEVICE_CUDA) {
      group = &job.gpu_group(device - RD_DEVICE_CUDA);
    }
    (group->*collective)(data, part);
  } catch (const std::exception& error) {
    job.abort(error.what());
  }
}

bool norms_agree(double one, double other) {
  constexpr double rounding = 1e-3;
  if (!std::isfinite(one) || !std::isfinite(other)) {
    return std::isfinite(one) == std::isfinite(other);
  }
  return std::abs(one - other) <= rounding * std::max(one, other);
}

void load_checkpoint(Policy& policy, const std::filesystem::path& folder) {
  if (!std::filesystem::is_directory(folder)) {
    throw rd::Error(
        RD_FATAL,
        fmt::format(
            "there is no {} here; to resume, every rank must see the run's folder",
            folder.string()));
  }
  policy.load(folder);
}

}  // namespace

Replica::Replica(Job& job, Instance& instance)
    : job_(job),
      instance_(instance),
      ranks_{
          sizeof(rd_ranks),
          &job,
          job.rank(),
          job.size(),
          run_collective<float, &Collectives::reduce_scatter>,
          run_collective<void, &Collectives::all_gather>},
      is_sharded_(instance.has_table(RD_SHARDS_ID)) {
  if (is_sharded_) {
    instance.invoke(Work::upkeep, instance.table<rd_shards>(RD_SHARDS_ID).shard, &ranks_);
  }
  instance_.set_dispatcher(this);
}

Replica::~Replica() {
  instance_.set_dispatcher(nullptr);
}

Record Replica::answer(const Record& request) {
  const std::string& type = request["type"].text();
  if (type == "call") {
    const std::vector<Result> results = instance_.serve(
        instance_.call_function(),
        requests_from(request["items"].list()),
        {request["sampling"].record(), static_cast<uint32_t>(request["flags"].integer())});
    return {{"results", results_to_list(results)}};
  }
  Policy policy(instance_);
  if (type == "step") {
    policy.step(child::update_in(request));
  } else if (type == "begin") {
    policy.begin(request["keep_reference"].boolean());
  } else if (type == "save") {
    policy.save(TemporaryFolder(std::filesystem::temp_directory_path()).path());
  } else {
    load_checkpoint(policy, request["folder"].text());
  }
  return {};
}

void Replica::in_lockstep(const std::function<void()>& work) {
  job_.all_gather({});
  try {
    work();
  } catch (const std::exception& error) {
    job_.abort(error.what());
  }
}

double Replica::step(const rd_update& /*update*/, const std::function<double()>& here) {
  double norm = 0;
  if (is_sharded_) {
    in_lockstep([&] { norm = here(); });
    return norm;
  }
  sum_gradients(job_, instance_);
  norm = here();
  const List norms = job_.all_gather(norm);
  for (size_t rank = 1; rank < norms.size(); ++rank) {
    if (!norms_agree(norms[0].number(), norms[rank].number())) {
      instance_.throw_fatal(
          RD_FATAL,
          fmt::format(
              "its gradient's norm is {:.6g} on rank 0 and {:.6g} on rank {}, so their weights "
              "have parted; `gradients` must give the tensors that `step` applies, and not copies",
              norms[0].number(),
              norms[rank].number(),
              rank));
    }
  }
  return norm;
}

void Replica::save(const std::filesystem::path& /*folder*/, const std::function<void()>& here) {
  in_lockstep(here);
}

}  // namespace redraft::ranks
