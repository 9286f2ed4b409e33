#include "memory/size.hpp"

#include <fmt/format.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <charconv>
#include <map>

namespace redraft {

size_t parse_size(const Setting& setting) {
  static const std::map<std::string, double> units{
      {"b", 1},
      {"kb", 1e3},
      {"mb", 1e6},
      {"gb", 1e9},
      {"tb", 1e12},
      {"kib", 0x1p10},
      {"mib", 0x1p20},
      {"gib", 0x1p30},
      {"tib", 0x1p40}};
  const std::string text = setting.is_text() ? boost::to_lower_copy(setting.text()) : "";
  double amount = 0;
  const char* rest = std::from_chars(text.data(), text.data() + text.size(), amount).ptr;
  const auto unit = units.find(boost::trim_copy(std::string(rest)));
  const double bytes = unit != units.end() ? amount * unit->second : 0;
  const bool sensible = bytes >= 1 && bytes < 0x1p62;
  if (!sensible) {
    setting.fail_expecting(R"(an amount with its unit, such as "300MiB" or "16GB")");
  }
  return static_cast<size_t>(bytes);
}

std::string format_size(size_t bytes) {
  const double mebibytes = static_cast<double>(bytes) / 0x1p20;
  return mebibytes < 1024 ? fmt::format("{:.1f} MiB", mebibytes)
                          : fmt::format("{:.2f} GiB", mebibytes / 1024);
}

}  // namespace redraft
