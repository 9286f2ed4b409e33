// Holding a reply to a JSON Schema, byte by byte.
#pragma once

#include <array>
#include <memory>

#include "schema/compile.hpp"

namespace vlm {

/// Admits some of the ways to write what the schema allows, and nothing else: valid UTF-8 with an
/// object's every property in order, little white space and none at the end, the numbers of
/// NumberRange, and no escaped surrogates.
class Schema {
 public:
  class State;

  /// Throws RD_BAD_INPUT, and names any keyword that it does not support.
  explicit Schema(std::string_view text);

  State start() const;

 private:
  struct Program {
    std::string text;
    std::vector<Step> steps;
  };

  std::shared_ptr<const Program> program_;
};

/// The start of a reply. It can always be completed, is cheap to copy, and outlives its schema.
class Schema::State {
 public:
  /// Appends `bytes`; or returns false and stays as it was, when no reply goes on like that.
  bool accept(std::string_view bytes);

  /// Whether the reply may end here.
  bool complete() const { return completion().empty(); }

  /// The shortest text that completes the reply. It may start in the middle of a character.
  std::string completion() const;

 private:
  friend class Schema;
  friend class TokenFilter;

  /// What the present step has taken.
  struct Progress {
    Count count;
    uint32_t choice = 0;   // The first literal that still fits.
    uint32_t length = 0;   // Of the literal or number so far.
    uint8_t expected = 0;  // Which part of a character comes next.
    std::array<char, NumberRange::max_digits + 3> number{};

    auto operator<=>(const Progress&) const = default;
  };

  struct Position {
    size_t step = 0;
    Progress progress;
    std::array<Count, max_array_depth> arrays;

    auto operator<=>(const Position&) const = default;
  };

  explicit State(std::shared_ptr<const Program> program);

  /// Equal for two states of one schema only if they accept the same texts of up to `reach` bytes.
  Position position_within(int32_t reach) const;

  /// Leaves the state spoilt when it returns false.
  bool advance(char byte);

  bool at_end() const { return at_.step == program_->steps.size(); }
  const Step& step() const { return program_->steps[at_.step]; }
  void go_to(size_t index);

  /// Whether the present step takes the byte.
  bool take(char byte);
  bool take_literal(char byte);
  bool take_character(char byte);
  bool take_digit(char byte);

  /// Some more of the shortest way through the present step; empty when the step may end.
  std::string owed() const;

  /// `closing` says that an array which opens here is to be empty, if it may be.
  void leave_step(bool closing);

  std::shared_ptr<const Program> program_;
  Position at_;
};

}  // namespace vlm
