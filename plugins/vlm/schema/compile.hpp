// A JSON Schema as the steps of writing a reply. No schema here refers to itself, so the steps are
// a flat list, and only an array loops.
#pragma once

#include <limits>
#include <vector>

#include "schema/number.hpp"

namespace vlm {

inline constexpr size_t max_array_depth = 8;

/// How many more characters or elements there must be, and may be.
struct Count {
  int32_t least = 0;
  int32_t most = std::numeric_limits<int32_t>::max();

  auto operator<=>(const Count&) const = default;
};

struct Step {
  enum class Kind {
    literal,     ///< One of `choices`.
    space,       ///< As much white space as `count` allows.
    characters,  ///< What stands between a string's quotes.
    number,
    open_array,    ///< Goes on to the first element, or to `target` when there is none.
    after_element  ///< A comma goes back to `target`.
  };

  Kind kind;
  std::vector<std::string> choices;  ///< The shortest first.
  Count count;
  NumberRange range;
  size_t target = 0;
  size_t depth = 0;  ///< How many arrays surround an array.
};

/// Throws RD_BAD_INPUT, and names any keyword that it does not support.
std::vector<Step> compile_schema(std::string_view text);

}  // namespace vlm
