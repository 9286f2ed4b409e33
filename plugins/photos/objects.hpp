// Groups photographs into objects, and holds some objects out.
#pragma once

#include "collection.hpp"

namespace photos {

/// The photographs whose names may be true of one another, as "an apple" and "red apples" may.
struct Object {
  std::string kind;  ///< That of the first one found.
  std::vector<Photograph> photographs;
};

/// Two names are of one object when the last word of either is in the other. Words that every name
/// has do not count, as in "a photo of a cat on white".
std::vector<Object> group_into_objects(const std::vector<Photograph>& photographs);

struct Splits {
  std::vector<Object> train;
  std::vector<Object> test;
};

/// Draws `test_share` of each kind for the test. In both splits, a kind's objects are neighbours.
Splits hold_out(std::vector<Object> objects, double test_share, uint64_t seed);

}  // namespace photos
