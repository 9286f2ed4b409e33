// The runtime's limits on input. Some apply before any config is read, so a variable sets each.
#pragma once

#include <array>
#include <cstdint>
#include <string>

namespace redraft {

struct Limit {
  const char* variable;
  const char* unit;
  int64_t by_default;

  /// Throws RD_BAD_INPUT when the variable holds anything but a whole number above 0.
  int64_t value() const;

  /// "over the limit of 64 levels, which REDRAFT_MAX_TOML_DEPTH sets".
  std::string excess() const;
};

namespace limits {

inline constexpr Limit pixels{"REDRAFT_MAX_PIXELS", "pixels", 250'000'000};
inline constexpr Limit toml_bytes{"REDRAFT_MAX_TOML_BYTES", "bytes", 4 << 20};
inline constexpr Limit toml_depth{"REDRAFT_MAX_TOML_DEPTH", "levels", 64};
inline constexpr Limit includes{"REDRAFT_MAX_INCLUDES", "includes", 256};
inline constexpr Limit package_files{"REDRAFT_MAX_PACKAGE_FILES", "files", 10'000};
inline constexpr Limit package_bytes{"REDRAFT_MAX_PACKAGE_BYTES", "bytes", int64_t{4} << 30};
inline constexpr Limit request_bytes{"REDRAFT_MAX_REQUEST_BYTES", "bytes", 64 << 20};
inline constexpr Limit request_items{"REDRAFT_MAX_REQUEST_ITEMS", "items", 1024};
inline constexpr Limit queued_items{"REDRAFT_MAX_QUEUED_ITEMS", "items", 8192};

inline constexpr std::array all{
    pixels,
    toml_bytes,
    toml_depth,
    includes,
    package_files,
    package_bytes,
    request_bytes,
    request_items,
    queued_items};

}  // namespace limits

}  // namespace redraft
