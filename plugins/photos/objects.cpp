#include "objects.hpp"

#include <boost/pending/disjoint_sets.hpp>
#include <cmath>
#include <map>
#include <redraft/cxx/random.hpp>
#include <set>

namespace photos {
namespace {

using Words = std::vector<std::string>;

/// The same for a noun and its regular plural: "cherry" and "cherries", "fox" and "foxes".
std::string stem_of(std::string word) {
  while (word.size() > 2 && (word.ends_with('s') || word.ends_with('e'))) {
    word.pop_back();
  }
  if (word.ends_with('y')) {
    word.back() = 'i';
  }
  return word;
}

/// For each photograph, the stems of its name that not every name has.
std::vector<Words> telling_words(const std::vector<Photograph>& photographs) {
  std::vector<Words> names;
  std::map<std::string, size_t> uses;
  for (const Photograph& photograph : photographs) {
    Words& words = names.emplace_back(words_of(photograph.name));
    std::ranges::transform(words, words.begin(), stem_of);
    for (const std::string& word : std::set(words.begin(), words.end())) {
      ++uses[word];
    }
  }
  for (Words& words : names) {
    std::erase_if(words, [&](const std::string& word) { return uses[word] == names.size(); });
  }
  return names;
}

}  // namespace

std::vector<Object> group_into_objects(const std::vector<Photograph>& photographs) {
  const std::vector<Words> names = telling_words(photographs);
  if (std::ranges::any_of(names, &Words::empty)) {
    return {{"", photographs}};  // That name is part of every other.
  }
  std::map<std::string, size_t> by_last_word;
  for (size_t i = 0; i < names.size(); ++i) {
    by_last_word.emplace(names[i].back(), i);
  }
  boost::disjoint_sets_with_storage<> sets(names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    for (const std::string& word : names[i]) {
      if (const auto other = by_last_word.find(word); other != by_last_word.end()) {
        sets.union_set(i, other->second);
      }
    }
  }
  std::vector<Object> objects;
  std::map<size_t, size_t> places;
  for (size_t i = 0; i < names.size(); ++i) {
    const auto [place, is_new] = places.emplace(sets.find_set(i), objects.size());
    if (is_new) {
      objects.push_back({photographs[i].kind});
    }
    objects[place->second].photographs.push_back(photographs[i]);
  }
  return objects;
}

Splits hold_out(std::vector<Object> objects, double test_share, uint64_t seed) {
  rd::Random random(seed);
  random.shuffle(objects);
  std::ranges::stable_sort(objects, {}, &Object::kind);
  Splits splits;
  for (size_t i = 0; i < objects.size(); ++i) {
    random.shuffle(objects[i].photographs);
    const bool is_due =
        std::ssize(splits.test) < std::lround(test_share * static_cast<double>(i + 1));
    (is_due ? splits.test : splits.train).push_back(std::move(objects[i]));
  }
  return splits;
}

}  // namespace photos
