// The ranks that divide a training stage's items.
#pragma once

#include "host/ranks/job.hpp"

namespace redraft::ranks {

/// All of a job's ranks, or with no job this one alone.
struct Team {
  Job* job = nullptr;

  int rank() const { return job != nullptr ? job->rank() : 0; }
  int size() const { return job != nullptr ? job->size() : 1; }

  /// This rank's places among `count`. The ranks take turns, so that each has its share of any
  /// stretch, such as a minibatch.
  std::vector<int64_t> share_of(int64_t count) const {
    std::vector<int64_t> places;
    for (int64_t place = rank(); place < count; place += size()) {
      places.push_back(place);
    }
    return places;
  }

  /// See Job::all_gather, as for the next.
  List all_gather(const Value& own) const {
    return job != nullptr ? job->all_gather(own) : List{own};
  }

  /// Joins the ranks' numbers place by place.
  template <class Join = std::plus<>>
  std::vector<double> all_reduce(std::vector<double> own, Join join = {}) const {
    if (job == nullptr) {
      return own;
    }
    const List all = all_gather(List(own.begin(), own.end()));
    for (size_t i = 0; i < own.size(); ++i) {
      own[i] = all.front().list()[i].number();
      for (size_t other = 1; other < all.size(); ++other) {
        own[i] = join(own[i], all[other].list()[i].number());
      }
    }
    return own;
  }
};

}  // namespace redraft::ranks
