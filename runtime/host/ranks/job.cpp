#include "host/ranks/job.hpp"

#include <fmt/format.h>

#include "base/console.hpp"
#include "base/location.hpp"
#include "host/isolation/flat.hpp"
#include "host/ranks/launch.hpp"
#include "host/ranks/messages.hpp"

namespace redraft::ranks {

namespace {

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace

Record outcome_of(
    const std::function<Record()>& work,
    const std::function<std::string(const std::string&)>& blame) {
  try {
    return {{"output", work()}};
  } catch (const UsageError& error) {
    return {{"misuse", blame(error.what())}};
  } catch (const rd::Error& error) {
    return {{"failure", blame(error.what())}, {"status", error.status()}};
  } catch (const std::exception& error) {
    return {{"failure", blame(error.what())}, {"status", int{RD_FATAL}}};
  }
}

Record output_of(const Record& outcome) {
  if (const Value* misuse = outcome.find("misuse")) {
    throw UsageError(misuse->text());
  }
  if (const Value* failure = outcome.find("failure")) {
    throw rd::Error(static_cast<rd_status>(outcome["status"].integer()), failure->text());
  }
  return outcome["output"].record();
}

Job::Job() : network_(join_if_launched()) {}

Job::~Job() {
  // `leave` waits for every rank, so a failing rank skips it: rank 0 may be waiting for its reply.
  const bool is_failing = rank() > 0 && std::uncaught_exceptions() > 0;
  if (!network_ || broken_ || is_failing) {
    return;
  }
  try {
    for (int other = 1; rank() == 0 && other < size(); ++other) {
      send_message(*network_, other, Channel::requests, {{"type", "end"}});
    }
    network_->leave();
  } catch (const std::exception& error) {
    console::warn(blame(error.what()));
  }
}

std::vector<Record> Job::run(const Rpc& rpc) {
  const std::scoped_lock lock(mutex_);
  if (rpc.interruptible) {
    console::throw_if_cancelled();
  }
  if (broken_) {
    throw rd::Error(RD_FATAL, "the other ranks can no longer be reached");
  }
  interruptible_ = rpc.interruptible;
  progress_.assign(size(), {});
  std::vector<int> asked;
  for (int other = 1; other < size(); ++other) {
    if (!rpc.requests[other].empty()) {
      send_to(asked.emplace_back(other), child::flatten(rpc.requests[other]));
    }
  }
  std::vector<Record> outputs(size());
  std::exception_ptr failure;
  try {
    outputs[0] = rpc.local ? rpc.local() : Record();
  } catch (...) {
    failure = std::current_exception();
  }
  for (auto other = asked.begin(); other != asked.end() && !broken_; ++other) {
    await_outcome(*other);
  }
  if (failure) {
    std::rethrow_exception(failure);
  }
  for (const int other : asked) {
    outputs[other] = output_of(progress_[other].outcome);
  }
  return outputs;
}

std::vector<Record> Job::broadcast(
    const Record& request, std::function<Record()> local, bool interruptible) {
  return run({std::vector(size(), request), std::move(local), interruptible});
}

/// Its part of a gathering, or else nothing, as it has ended.
Record Job::receive_from(int rank) try {
  Record message = receive(rank);
  progress_[rank].awaits_gather = message["type"] == "gather";
  if (!progress_[rank].awaits_gather) {
    progress_[rank].outcome = std::exchange(message, {});
  }
  return message;
} catch (const std::exception& error) {
  fail_to_reach(rank, error);
}

void Job::send_to(int rank, const Bytes& message) try {
  progress_[rank].awaits_gather = false;
  send_flat(*network_, rank, Channel::requests, message);
} catch (const std::exception& error) {
  fail_to_reach(rank, error);
}

/// Rank 0 has ended its own part, so any gathering is called off.
void Job::await_outcome(int rank) {
  while (progress_[rank].outcome.empty()) {
    if (progress_[rank].awaits_gather) {
      send_to(rank, child::flatten(Record()));
    }
    receive_from(rank);
  }
}

void Job::fail_to_reach(int rank, const std::exception& cause) {
  broken_ = true;
  console::throw_if_cancelled();
  throw rd::Error(RD_FATAL, fmt::format("lost touch with rank {}: {}", rank, cause.what()));
}

List Job::all_gather(const Value& own) {
  if (rank() > 0) {
    send_message(*network_, 0, Channel::requests, {{"type", "gather"}, {"own", own}});
    const Record answer = receive(0);
    if (answer.empty()) {
      throw rd::Error(RD_FATAL, "another rank has failed");
    }
    return answer["all"].list();
  }
  List all{own};
  for (int other = 1; other < size(); ++other) {
    const Record message = receive_from(other);
    if (message.empty()) {
      output_of(progress_[other].outcome);
      throw rd::Error(RD_FATAL, fmt::format("rank {} is out of step with rank 0", other));
    }
    all.push_back(message["own"]);
  }
  const Bytes answer = child::flatten(Record{{"all", all}});
  for (int other = 1; other < size(); ++other) {
    send_to(other, answer);
  }
  return all;
}

GpuGroup& Job::gpu_group(int gpu) {
  std::unique_ptr<GpuGroup>& group = gpu_groups_[gpu];
  if (!group) {
    const GpuGroupDriver& driver = gpu_group_driver();
    const List ids = all_gather(rank() == 0 ? Value(driver.make_unique_id()) : Value());
    group = driver.join(ids.front().bytes(), rank(), size(), gpu);
  }
  return *group;
}

void Job::follow(const std::function<Record(const Record& request)>& answer) {
  try {
    while (true) {
      const Record request = receive(0);
      if (request["type"].text() == "end") {
        return;
      }
      const Record outcome =
          outcome_of([&] { return answer(request); }, std::bind_front(&Job::blame, this));
      send_message(*network_, 0, Channel::requests, outcome);
    }
  } catch (const std::exception& error) {
    abort(error.what());
  }
}

Record Job::receive(int from) {
  await_message(*network_, from, [&] {
    if (getppid() != launcher_) {
      abort("mpirun has ended");  // It was killed, and so could not end the job.
    }
    if (interruptible_) {
      console::throw_if_cancelled();
    }
  });
  return receive_message(*network_, from, Channel::requests);
}

void Job::abort(const std::string& cause) const {
  console::info("redraft: " + blame(cause));
  std::_Exit(EXIT_FAILURE);
}

std::string Job::blame(const std::string& cause) const {
  return fmt::format("rank {} on {}: {}", rank(), host_name(), cause);
}

}  // namespace redraft::ranks
