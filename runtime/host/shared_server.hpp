// A remote model's server that computes on one of our devices, and sleeps to make room.
#pragma once

#include <redraft/sampler.h>

#include "host/instance.hpp"

namespace redraft {

/// To the device's manager it is one more model: asleep is parked. It starts asleep, and is left
/// awake.
class SharedServer {
 public:
  /// `bytes` is what it holds of the choice's device while it is awake.
  SharedServer(const std::string& name, const Choice& choice, size_t bytes);
  SharedServer(const SharedServer&) = delete;
  SharedServer& operator=(const SharedServer&) = delete;
  ~SharedServer();

  /// Has it awake, and the device its own, during `calls`.
  void lend_device(const std::function<void()>& calls);

 private:
  void sleep();
  void wake();

  Instance control_;  ///< The model's own instance is busy with its calls.
  rd_sampler table_;
  size_t bytes_;
  Ledger& ledger_;
  Account& account_;
  void* charge_ = nullptr;
  std::optional<Manager::Residency> residency_;
};

}  // namespace redraft
