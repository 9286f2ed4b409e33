#pragma once

#include <rapidcheck.h>

#include <catch2/catch_test_macros.hpp>

/// Runs a RapidCheck property, with RC_ASSERT inside, as one Catch2 assertion. ctest fixes its
/// seed.
#define CHECK_PROPERTY(...)                    \
  do {                                         \
    const bool holds = rc::check(__VA_ARGS__); \
    CHECK(holds);                              \
  } while (false)
