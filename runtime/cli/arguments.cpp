#include "cli/arguments.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <boost/program_options/options_description.hpp>
#include <boost/program_options/parsers.hpp>
#include <charconv>
#include <iostream>
#include <redraft/cxx/suggest.hpp>

#include "config/load.hpp"

namespace redraft::cli {

namespace {

namespace po = boost::program_options;

po::options_description describe(const std::vector<Flag>& flags) {
  po::options_description options("options", 100);
  for (const Flag& flag : flags) {
    if (flag.value != nullptr) {
      options.add_options()(flag.name, po::value<std::string>()->value_name(flag.value), flag.help);
    } else {
      options.add_options()(flag.name, flag.help);
    }
  }
  options.add_options()("help,h", "show this help");
  return options;
}

std::vector<po::option> split(
    const Words& words, const po::options_description& options, const std::string& command) {
  // An abbreviation that works today would break when a flag is added.
  const int style = po::command_line_style::default_style & ~po::command_line_style::allow_guessing;
  try {
    return po::command_line_parser(words).options(options).style(style).run().options;
  } catch (const po::unknown_option& error) {
    Words names;
    for (const auto& option : options.options()) {
      names.push_back("--" + option->long_name());
    }
    throw UsageError({command}, error.what() + rd::did_you_mean(error.get_option_name(), names));
  } catch (const po::error& error) {
    throw UsageError({command}, error.what());
  }
}

bool fits_operands(size_t given, const Words& operands) {
  const std::string last = operands.empty() ? "" : operands.back();
  const size_t fewest = operands.size() - (last.starts_with('[') ? 1 : 0);
  return given >= fewest && (given <= operands.size() || last.ends_with("..."));
}

}  // namespace

std::optional<Arguments> Arguments::parse(const Words& words, const Command& command) {
  const std::string name = "redraft " + command.name;
  const std::string usage =
      fmt::format("usage: {} {} [OPTION]...", name, fmt::join(command.operands, " "));
  const po::options_description options = describe(command.flags);

  Arguments arguments;
  arguments.words_ = words;
  for (const po::option& given : split(words, options, name)) {
    Words& into =
        given.position_key >= 0 ? arguments.operands_ : arguments.values_[given.string_key];
    into.insert(into.end(), given.value.begin(), given.value.end());
  }
  if (arguments.has("help")) {
    std::cout << usage << "\n  " << command.help << "\n\n" << options << "\nexamples:\n";
    for (const std::string& example : command.examples) {
      std::cout << "  " << name << " " << example << "\n";
    }
    return std::nullopt;
  }
  for (const Flag& flag : command.flags) {
    if (!flag.repeats && arguments.all(flag.name).size() > 1) {
      throw UsageError({name}, fmt::format("--{} can be given only once", flag.name));
    }
  }
  if (!fits_operands(arguments.operands_.size(), command.operands)) {
    throw UsageError(usage);
  }
  return arguments;
}

std::optional<std::string> Arguments::one(const std::string& flag) const {
  return has(flag) ? std::optional(all(flag).front()) : std::nullopt;
}

std::optional<int64_t> Arguments::count(const std::string& flag) const {
  const std::optional<std::string> text = one(flag);
  if (!text) {
    return std::nullopt;
  }
  int64_t count = 0;
  const char* end = text->data() + text->size();
  if (std::from_chars(text->data(), end, count).ptr != end || count < 1) {
    throw UsageError(
        {fmt::format("--{} {}", flag, *text)}, "expected a whole number of at least 1");
  }
  return count;
}

Catalog Arguments::catalog() const {
  const Words folders = all("plugin-path");
  return Catalog({folders.begin(), folders.end()});
}

Setting Arguments::config() const {
  return load_config(operand(0), all("set"));
}

}  // namespace redraft::cli
