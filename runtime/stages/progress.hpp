// A stage's clock, and its line on the console.
#pragma once

#include <chrono>

#include "store/database.hpp"

namespace redraft {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

class Progress {
 public:
  /// Each new figure multiplies the weight of the earlier ones by `memory`: 1 shows their mean.
  Progress(std::string stage, std::string unit, int64_t total, double memory);

  double seconds() const { return clock_.seconds(); }

  /// Counts work that an earlier process did, which is no part of the rate.
  void skip(int64_t count) { skipped_ += count; }

  void note_figure(const std::string& name, double value);

  /// Counts the item if it failed. The first few are also told in full.
  void note_failure(const ItemRow& item);

  /// "bppo  120/700 steps  6.10/s  1m35s left  image 0.713".
  void show(int64_t done) const;

 private:
  struct Figure {
    std::string name;
    double sum = 0;
    double weight = 0;
  };

  std::string stage_;
  std::string unit_;
  int64_t total_;
  double memory_;
  int64_t skipped_ = 0;
  int64_t failed_ = 0;
  std::vector<Figure> figures_;
  Stopwatch clock_;
};

/// "42s", "3m05s" or "2h10m".
std::string format_duration(double seconds);

}  // namespace redraft
