#pragma once

#include <redraft/sdk/prompted.hpp>

#include "prompt.hpp"

namespace prompted {

/// Asks for a trace between two marks, and then an instruction.
class Thinker : public rd::Prompted {
 public:
  explicit Thinker(const rd::Setup& setup);

  rd::List ask(const rd::Record& input) const override;
  rd::Record read(const rd::Record& input, const rd::List& replies) const override;
  rd::List write(const rd::Record& input, const rd::Record& target) const override;

 private:
  struct Parts {
    std::string_view trace;
    std::string_view instruction;
    bool operator==(const Parts&) const = default;
  };

  std::optional<Parts> split(std::string_view reply) const;

  std::string trace_start_;
  std::string trace_end_;
  Prompt prompt_;
};

}  // namespace prompted
