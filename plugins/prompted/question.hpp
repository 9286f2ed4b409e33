#pragma once

#include "expression.hpp"
#include "prompt.hpp"
#include "score.hpp"

namespace prompted {

/// The inputs that the role gives every judge.
constexpr std::array<std::string_view, 5> judge_ports{
    "prompt", "images", "references", "trace", "output"};

bool has(const auto& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

Scale parse_scale(const rd::Value& value, const std::string& option);

/// One request of a judge and the reading of its reply: a dimension, or one case of a dimension.
class Question {
 public:
  /// `options` are the judge's. `table` is the dimension's or the case's, and `prefix` its place
  /// among the options. `inputs` are the role's ports, and then the variables.
  Question(
      const rd::Record& options,
      std::string dimension,
      const rd::Record& table,
      const std::string& prefix,
      std::vector<std::string> inputs);

  const Scale& scale() const { return scale_; }

  rd::Record request(const rd::Record& input) const;
  Score read(const rd::Record& input, const rd::Value& reply) const;
  std::string write(const Score& score) const;

  /// Such as "a whole number from 1 to 5".
  std::string demand(const rd::Record& input) const;

 private:
  /// An input that the question shows.
  struct ShownInput {
    std::string name;
    bool needed;
  };

  std::vector<ShownInput> parse_sees(const rd::Value& names, const std::string& option) const;

  /// Not for the judge's own template, which dimensions that see different inputs share.
  void check_sees_what_it_reads() const;

  /// The inputs as the template reads them: null where it does not see them.
  rd::Record shown(const rd::Record& input) const;
  double expected_score(const rd::Value& reply, std::string_view text) const;
  std::string reply_schema(const rd::Value& parts) const;

  std::string dimension_;
  std::vector<std::string> inputs_;
  std::string score_key_;
  bool strict_;
  bool expected_;
  Scale scale_;
  std::vector<ShownInput> sees_;
  Prompt::Order order_;
  std::optional<Expression> parts_;
  Prompt prompt_;
  Reader reader_;
};

}  // namespace prompted
