// A command's arguments. The only code that sees Boost.Program_options.
#pragma once

#include <map>
#include <optional>

#include "catalog/catalog.hpp"
#include "cli/commands.hpp"

namespace redraft::cli {

class Arguments {
 public:
  /// Returns nothing after printing the help. Throws a UsageError.
  static std::optional<Arguments> parse(const Words& words, const Command& command);

  /// All that followed the command's name.
  const Words& words() const { return words_; }

  const std::string& operand(size_t index) const { return operands_.at(index); }
  const Words& operands() const { return operands_; }
  bool has(const std::string& flag) const { return values_.contains(flag); }

  /// Every value that was given for `flag`.
  Words all(const std::string& flag) const { return has(flag) ? values_.at(flag) : Words(); }

  /// The value of a flag that does not repeat.
  std::optional<std::string> one(const std::string& flag) const;

  /// The same for one that takes a whole number of at least 1.
  std::optional<int64_t> count(const std::string& flag) const;

  /// With the folders of --plugin-path.
  Catalog catalog() const;

  /// The first operand, with the changes of --set.
  Setting config() const;

 private:
  Words words_;
  Words operands_;
  std::map<std::string, Words> values_;
};

}  // namespace redraft::cli
