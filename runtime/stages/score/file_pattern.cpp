#include "stages/score/file_pattern.hpp"

#include <fmt/format.h>

#include <boost/algorithm/string/trim.hpp>
#include <charconv>

#include "base/json.hpp"

namespace redraft {

namespace {

namespace fs = std::filesystem;

constexpr std::string_view row_field = "@row";

bool stays_inside(const std::string& name) {
  const fs::path path(name);
  const bool climbs = std::find(path.begin(), path.end(), "..") != path.end();
  return !climbs && path.is_relative() && name.find('\0') == std::string::npos;
}

size_t parse_padding(const Setting& setting, const std::string& filter) {
  constexpr std::string_view opening = "pad(";
  constexpr size_t widest = 32;
  size_t width = 0;
  if (filter.starts_with(opening)) {
    std::from_chars(filter.data() + opening.size(), filter.data() + filter.size(), width);
  }
  if (filter != fmt::format("pad({})", width) || width > widest) {
    setting.fail(
        fmt::format(
            "unknown filter '{}'; the only one is pad(N), which adds zeros up to a width of at "
            "most {}",
            filter,
            widest));
  }
  return width;
}

std::string spell_field(const std::string& field, const Item& item) {
  if (field == row_field) {
    return std::to_string(item.index + 1);
  }
  const Value value = field == "id" ? Value(item.id) : follow(item.fields, split_path(field));
  if (value.kind() != RD_TEXT && !value.is_number()) {
    throw rd::bad_input(
        fmt::format(
            "its file is named after the field '{}', which is {}",
            field,
            rd::kind_name(value.kind())));
  }
  return to_key(value);
}

std::string reversed(const std::string& text) {
  return {text.rbegin(), text.rend()};
}

auto starting_with(const std::vector<std::string>& sorted, std::string_view start) {
  return std::ranges::equal_range(
      sorted, start, {}, [&](std::string_view name) { return name.substr(0, start.size()); });
}

}  // namespace

const FolderListings::Listing& FolderListings::listing_of(const fs::path& folder) {
  const std::scoped_lock lock(mutex_);
  const auto [known, is_new] = listings_.try_emplace(folder);
  auto& [names, backwards] = known->second;
  if (is_new) {
    std::error_code absent;
    for (const auto& entry : fs::directory_iterator(folder, absent)) {
      if (const std::string name = entry.path().filename(); !name.starts_with('.')) {
        backwards.push_back(reversed(names.emplace_back(name)));
      }
    }
    std::ranges::sort(names);
    std::ranges::sort(backwards);
  }
  return known->second;
}

std::vector<std::string> FolderListings::matching(
    const fs::path& folder, const std::string& prefix, const std::string& suffix) {
  const Listing& listing = listing_of(folder);
  const auto by_start = starting_with(listing.names, prefix);
  const auto by_end = starting_with(listing.backwards, reversed(suffix));
  std::vector<std::string> names;
  if (by_start.size() <= by_end.size()) {
    names.assign(by_start.begin(), by_start.end());
  } else {
    std::ranges::transform(by_end, std::back_inserter(names), reversed);
  }
  std::erase_if(names, [&](std::string_view name) {
    return !name.starts_with(prefix) || !name.substr(prefix.size()).ends_with(suffix);
  });
  return names;
}

FilePattern::FilePattern(const Setting& setting) : where_(setting.where) {
  std::string rest = setting.text();
  if (rest.empty() || !stays_inside(rest)) {
    setting.fail_expecting("a file's name within the folder of outputs");
  }
  for (size_t open = rest.find("{{"); open != std::string::npos; open = rest.find("{{")) {
    const size_t close = rest.find("}}", open);
    if (close == std::string::npos) {
      setting.fail("this name has a '{{' with no '}}'");
    }
    add_literal(setting, rest.substr(0, open));
    const std::string inside = rest.substr(open + 2, close - open - 2);
    const size_t bar = inside.find('|');
    parts_.back().field = boost::trim_copy(inside.substr(0, bar));
    if (parts_.back().field.empty()) {
      setting.fail("this name needs a field between '{{' and '}}'");
    }
    if (bar != std::string::npos) {
      parts_.back().width = parse_padding(setting, boost::trim_copy(inside.substr(bar + 1)));
    }
    rest.erase(0, close + 2);
  }
  add_literal(setting, rest);
}

void FilePattern::add_literal(const Setting& setting, std::string text) {
  if (const size_t star = text.find('*'); star != std::string::npos && !star_) {
    parts_.push_back({text.substr(0, star)});
    star_ = parts_.size();
    text.erase(0, star + 1);
  }
  if (star_ && text.find_first_of("*/") != std::string::npos) {
    setting.fail("a name may have one '*', after its last '/'");
  }
  parts_.push_back({std::move(text)});
}

void FilePattern::check(const GraphTypes& types) const {
  for (const Part& part : parts_) {
    if (!part.field.empty() && part.field != row_field && part.field != "id") {
      types.type_of({Reference::Kind::item, where_, part.field, 0, split_path(part.field)});
    }
  }
}

std::string FilePattern::render(std::span<const Part> parts, const Item& item) {
  std::string name;
  for (const Part& part : parts) {
    const std::string field = part.field.empty() ? "" : spell_field(part.field, item);
    name += fmt::format("{}{:0>{}}", part.literal, field, part.width);
  }
  return name;
}

std::string FilePattern::name_for(const Item& item) const {
  const std::span<const Part> parts(parts_);
  std::string name = render(parts.first(star_.value_or(parts.size())), item);
  if (star_) {
    name += "*" + render(parts.subspan(*star_), item);
  }
  if (!stays_inside(name)) {
    throw rd::bad_input(
        fmt::format("its fields give the name {}, which is not within the folder", to_json(name)));
  }
  return name;
}

std::vector<fs::path> FilePattern::find(
    const fs::path& folder, const Item& item, FolderListings& listings) const {
  std::error_code absent;
  const fs::path whole = folder / name_for(item);
  if (!star_) {
    return fs::is_regular_file(whole, absent) ? std::vector{whole} : std::vector<fs::path>();
  }

  const fs::path start = folder / render(std::span(parts_).first(*star_), item);
  const std::string suffix = render(std::span(parts_).subspan(*star_), item);
  std::vector<fs::path> files;
  for (const std::string& name : listings.matching(start.parent_path(), start.filename(), suffix)) {
    if (fs::path file = start.parent_path() / name; fs::is_regular_file(file, absent)) {
      files.push_back(std::move(file));
    }
  }
  std::ranges::sort(files, [](const fs::path& left, const fs::path& right) {
    return strverscmp(left.c_str(), right.c_str()) < 0;
  });
  return files;
}

}  // namespace redraft
