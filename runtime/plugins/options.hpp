// A component's typed options: their description in a manifest, and their values in a config.
#pragma once

#include "config/setting.hpp"
#include "values/type.hpp"

namespace redraft {

struct Option {
  std::string name;
  std::string type;  ///< As the manifest spells it.
  std::string help;
  bool required = false;
  bool sampling = false;
  bool names_inputs = false;
  bool operational = false;  ///< It changes no result, so neither the cache nor a resume minds it.
  Value default_value;
  Value rollout_default;
  Value min;
  Value max;
  std::vector<std::string> choices;
  std::vector<Option> options;  ///< The keys of a record.

  bool is_path() const { return type == "path" || type == "path_or_id"; }
};

Type parse_type(const Setting& setting);

/// From a manifest's `options` table.
std::vector<Option> parse_options(const Setting& table);

/// What the user wrote for one option, checked and converted.
Value option_value(const Option& option, const Setting& setting);

/// Every option's value: from `table`, or else its default. Any key of `table` that is neither an
/// option nor among `other_keys` is an error, in which `owner` names the table.
Record resolve_options(
    const std::vector<Option>& options,
    const Setting& table,
    std::string_view owner,
    const std::vector<std::string>& other_keys = {});

}  // namespace redraft
