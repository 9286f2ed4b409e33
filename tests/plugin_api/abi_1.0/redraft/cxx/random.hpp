// Seeds and random numbers that are the same on every platform, which <random>'s are not.
#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

namespace rd {

/// A new seed from a seed and one more coordinate (SplitMix64's finaliser).
constexpr uint64_t derive(uint64_t seed, uint64_t coordinate) {
  const auto scramble = [](uint64_t x) {
    x += 0x9e3779b97f4a7c15;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
  };
  return scramble(scramble(seed) + coordinate);
}

constexpr uint64_t derive(uint64_t seed, std::string_view name) {
  for (const char letter : name) {
    seed = derive(seed, static_cast<unsigned char>(letter));
  }
  return derive(seed, name.size());
}

class Random {
 public:
  explicit Random(uint64_t seed) : seed_(seed) {}

  uint64_t next() { return derive(seed_, drawn_++); }

  /// In [0, bound), with a bias of at most bound / 2^64.
  uint64_t below(uint64_t bound) { return next() % bound; }

  /// In [0, 1).
  double uniform() { return static_cast<double>(next() >> 11) * 0x1p-53; }

  template <class Sequence>
  void shuffle(Sequence& sequence) {
    for (auto left = sequence.size(); left > 1; --left) {
      std::swap(sequence[left - 1], sequence[below(left)]);
    }
  }

 private:
  uint64_t seed_;
  uint64_t drawn_ = 0;
};

}  // namespace rd
