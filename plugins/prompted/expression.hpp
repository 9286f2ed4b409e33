#pragma once

#include <redraft/sdk/template.hpp>

namespace prompted {

/// An inja expression over an item's inputs, such as `kind == "maze" and not references`.
/// A picture reads as true, and an empty text or list as null.
class Expression {
 public:
  /// Blames `option` for bad syntax, and for a name that is not among `inputs`.
  Expression(std::string option, const std::string& source, std::vector<std::string> inputs);

  bool holds(const rd::Record& input) const;

  /// The value as a count of at least 1, rounded down.
  size_t count(const rd::Record& input) const;

 private:
  std::string render(const rd::Template& form, const rd::Record& input) const;

  std::string option_;
  std::vector<std::string> inputs_;
  rd::Template value_;
  rd::Template test_;
};

}  // namespace prompted
