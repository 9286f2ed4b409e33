// Text templates from a component's options. Compile template.cpp too, which needs inja: that is
// too slow to compile in a header.
#pragma once

#include <redraft/cxx/value.hpp>
#include <set>

namespace rd {

/// An inja template that can read no file. What it inserts is never itself rendered.
class Template {
 public:
  /// Blames `option` for bad syntax, and for a variable that is neither in `known` nor in
  /// `declared`, which is the component's option `variables`.
  Template(
      const std::string& option,
      std::string_view source,
      std::vector<std::string> known,
      const Value& declared);

  bool reads(const std::string& variable) const { return variables_.contains(variable); }

  /// Images read as null, so a list of them still has its length. `{{ name }}` prints the text that
  /// the record `as_written` has for it, if any, while expressions compute with the value.
  std::string render(const Record& values) const;

 private:
  struct Parsed;

  std::shared_ptr<Parsed> parsed_;  // Rendering does not change it, but is not const in inja.
  std::set<std::string> variables_;
  std::set<std::string> printed_;
};

}  // namespace rd
