// What the tests of the small plugins share.
#pragma once

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "support/component.hpp"

namespace redraft::testing {

using Catch::Matchers::ContainsSubstring;

/// The output of an item that must not fail.
inline Record output_of(const Result& result) {
  if (!result.ok()) {
    FAIL("the item failed: " << result.message);
  }
  return result.output;
}

inline void check_failure(const Result& result, rd_status status, const std::string& words) {
  CHECK(result.status == status);
  CHECK_THAT(result.message, ContainsSubstring(words));
}

}  // namespace redraft::testing
