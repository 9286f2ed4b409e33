#pragma once

#include <redraft/sdk/prompted.hpp>

#include "prompt.hpp"

namespace prompted {

/// Asks whether one picture is better than another.
class Pairwise : public rd::Prompted {
 public:
  explicit Pairwise(const rd::Setup& setup);

  rd::List ask(const rd::Record& input) const override;
  rd::Record read(const rd::Record& input, const rd::List& replies) const override;
  std::string correction(const rd::Record& input, const rd::Value& unreadable) const override;

 private:
  Prompt prompt_;
};

}  // namespace prompted
