#pragma once

#include <redraft/sdk/prompted.hpp>

#include "prompt.hpp"
#include "score.hpp"

namespace prompted {

/// Asks for {"score": 4, "reason": ...}, once for each dimension.
class Judge : public rd::Prompted {
 public:
  explicit Judge(const rd::Setup& setup);

  rd::List ask(const rd::Record& input) const override;
  rd::Record read(const rd::Record& input, const rd::List& replies) const override;
  rd::List write(const rd::Record& input, const rd::Record& target) const override;

 private:
  /// An input that a dimension is shown.
  struct Sight {
    std::string name;
    bool needed;
  };

  struct Dimension {
    std::string name;
    Scale scale;
    std::vector<Sight> sees;
    Prompt prompt;
    ScoreReader reader;
  };

  std::vector<Sight> parse_sees(const rd::Value& names, const std::string& option) const;
  void check_bound(const rd::Record& input) const;

  /// The inputs as a dimension's template reads them: null where it does not see them.
  rd::Record shown_to(const Dimension& dimension, const rd::Record& input) const;

  std::vector<std::string> inputs_;  // The role's ports, and then the variables.
  std::vector<Dimension> dimensions_;
};

}  // namespace prompted
