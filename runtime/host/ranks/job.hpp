// The processes of one `mpirun`. Rank 0 runs the experiment, and the others do as it asks.
#pragma once

#include <unistd.h>

#include <atomic>
#include <map>
#include <mutex>

#include "base/value.hpp"
#include "host/ranks/network.hpp"

namespace redraft::ranks {

/// Requests that rank 0 sends to the other ranks, and the work that it does itself meanwhile.
struct Rpc {
  /// By rank. One that is empty, as rank 0's is, is not sent.
  std::vector<Record> requests;
  std::function<Record()> local;  ///< May be empty.

  /// Whether a request to stop ends the wait, and with it the job. mpirun sends one when a rank
  /// has died, and leaves little time to save a checkpoint.
  bool interruptible = false;
};

/// At most one in a process. Without mpirun it is a job of one rank, which needs no MPI.
class Job {
 public:
  /// See join_if_launched.
  Job();
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  /// On rank 0, tells the others to exit.
  ~Job();

  int rank() const { return network_ ? network_->rank() : 0; }
  int size() const { return network_ ? network_->size() : 1; }
  Network& network() { return *network_; }

  /// On rank 0, from any thread. Gives each rank's output, or throws the first failure.
  std::vector<Record> run(const Rpc& rpc);

  /// The same, with one request for all.
  std::vector<Record> broadcast(
      const Record& request, std::function<Record()> local = {}, bool interruptible = false);

  /// On another rank: answers requests until rank 0 tells it to exit.
  void follow(const std::function<Record(const Record& request)>& answer);

  /// Every rank calls these two at once, while it works on a broadcast. They throw when another
  /// rank has failed instead. The list is by rank.
  List all_gather(const Value& own);
  GpuGroup& gpu_group(int gpu);

  /// Ends the process, and so the job. For a failure that would hang the other ranks.
  [[noreturn]] void abort(const std::string& cause) const;

  /// While it is set, each rank runs the graph on items of its own, and no call is divided.
  std::atomic<bool> divides_items = false;

 private:
  /// Where another rank is in the present request.
  struct Progress {
    bool awaits_gather = false;
    Record outcome;  ///< Empty until it has ended.
  };

  Record receive_from(int rank);
  void send_to(int rank, const Bytes& message);
  void await_outcome(int rank);
  Record receive(int from);
  [[noreturn]] void fail_to_reach(int rank, const std::exception& cause);
  std::string blame(const std::string& cause) const;

  pid_t launcher_ = getppid();
  std::unique_ptr<Network> network_;
  std::map<int, std::unique_ptr<GpuGroup>> gpu_groups_;
  std::mutex mutex_;
  std::vector<Progress> progress_;
  bool interruptible_ = false;
  std::atomic<bool> broken_ = false;  ///< A request was left unfinished.
};

/// What `work` gives or throws, for another rank; and the reverse. `blame` words a failure.
Record outcome_of(
    const std::function<Record()>& work,
    const std::function<std::string(const std::string&)>& blame = std::identity());
Record output_of(const Record& outcome);

}  // namespace redraft::ranks
