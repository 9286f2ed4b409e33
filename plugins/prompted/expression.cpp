#include "expression.hpp"

#include <fmt/format.h>

#include <charconv>

#include "prompt.hpp"

namespace prompted {
namespace {

rd::Value operand(const rd::Value& value) {
  if (value.kind() == RD_TEXT && trim(value.text()).empty()) {
    return {};
  }
  if (value.kind() == RD_LIST && value.list().empty()) {
    return {};
  }
  return value.kind() == RD_IMAGE ? rd::Value(true) : value;
}

std::string bare_expression(const std::string& option, const std::string& source) {
  if (trim(source).empty() || source.find("{{") != std::string::npos) {
    throw rd::bad_option(option, R"(expected an expression with no braces, as in kind == "maze")");
  }
  return source;
}

}  // namespace

Expression::Expression(
    std::string option, const std::string& source, std::vector<std::string> inputs)
    : option_(std::move(option)),
      inputs_(std::move(inputs)),
      value_(option_, "{{ " + bare_expression(option_, source) + " }}", inputs_, {}),
      test_(option_, "{% if " + source + " %}true{% endif %}", inputs_, {}) {}

std::string Expression::render(const rd::Template& form, const rd::Record& input) const {
  rd::Record operands;
  for (const std::string& name : inputs_) {
    operands.set(name, operand(input[name]));
  }
  try {
    return form.render(operands);
  } catch (const rd::Error& error) {
    throw rd::Error(error.status(), "in '" + option_ + "', " + error.what());
  }
}

bool Expression::holds(const rd::Record& input) const {
  return !render(test_, input).empty();
}

size_t Expression::count(const rd::Record& input) const {
  constexpr double limit = 1000;
  const std::string text = render(value_, input);
  double number = 0;
  const char* end = text.data() + text.size();
  const bool is_count =
      std::from_chars(text.data(), end, number).ptr == end && number >= 1 && number <= limit;
  if (!is_count) {
    throw rd::bad_input(
        fmt::format("'{}' must be from 1 to {}, but is '{}' for this item", option_, limit, text));
  }
  return static_cast<size_t>(number);
}

}  // namespace prompted
