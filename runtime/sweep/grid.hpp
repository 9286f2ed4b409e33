// What a sweep varies: its arms, and the seeds under which each of them runs.
#pragma once

#include "config/setting.hpp"

namespace redraft {

/// One of the config's named arms, with one value for each varied key but the seed.
struct Arm {
  struct Pick {
    Setting value;  ///< Named by its dotted key.
    size_t place;   ///< In the key's list, from 1.
  };

  Setting named;  ///< Empty and nameless when the config has no named arm.
  std::vector<Pick> picks;

  /// By dotted key, each value that it changes. Some may be secrets.
  Record settings() const;
};

class Grid {
 public:
  /// `variations` are the "key=[values]" of --vary. Unless `chosen` is empty, it names the arms to
  /// keep. Throws a UsageError.
  Grid(
      const std::filesystem::path& file,
      const std::vector<std::string>& assignments,
      const std::vector<std::string>& variations,
      const std::vector<std::string>& chosen);

  const std::vector<Arm>& arms() const { return arms_; }
  const List& seeds() const { return seeds_; }

  /// That of one run, as `load_config` would give it.
  Setting config(const Arm& arm, const Value& seed) const;

 private:
  void multiply(const Setting& axis);

  Setting base_;
  std::vector<Arm> arms_;
  List seeds_;
};

}  // namespace redraft
