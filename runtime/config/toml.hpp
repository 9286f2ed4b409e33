// TOML text to and from settings. The only code that sees toml++.
#pragma once

#include "config/setting.hpp"

namespace redraft {

/// `source` names the text in messages.
Setting parse_toml(std::string_view text, const std::string& source);

Setting read_toml(const std::filesystem::path& file);

/// Null fields are left out.
std::string to_toml(const Record& record);

}  // namespace redraft
