#include "config/toml.hpp"

// toml++ 3.3 asserts on some bad keys, such as in `[=]`, that it otherwise reports properly.
#define TOML_ASSERT(expression) static_assert(true)
#include <toml++/toml.h>

#include <fstream>
#include <sstream>

namespace redraft {

namespace {

Location locate(const toml::source_region& region, const std::string& source) {
  return {source, std::max(region.begin.line, 1U), std::max(region.begin.column, 1U)};
}

Value scalar_of(const toml::node& node, const Location& where) {
  switch (node.type()) {
    case toml::node_type::string:
      return node.as_string()->get();
    case toml::node_type::integer:
      return node.as_integer()->get();
    case toml::node_type::floating_point:
      return node.as_floating_point()->get();
    case toml::node_type::boolean:
      return node.as_boolean()->get();
    default:
      throw UsageError(where, "no key takes a date or a time; put it in quotes");
  }
}

Setting convert(const toml::node& node, std::string_view name, const Location& where) {
  Setting setting{std::string(name), where};
  if (const toml::table* table = node.as_table()) {
    for (const auto& [key, child] : *table) {
      setting.children.push_back(convert(child, key.str(), locate(key.source(), where.source)));
    }
    std::ranges::stable_sort(setting.children, {}, [](const Setting& child) {
      return std::pair(child.where.line, child.where.column);
    });
  } else if (const toml::array* array = node.as_array()) {
    setting.shape = Setting::Shape::list;
    for (const toml::node& child : *array) {
      setting.children.push_back(convert(child, name, locate(child.source(), where.source)));
    }
  } else {
    setting.shape = Setting::Shape::scalar;
    setting.scalar = scalar_of(node, where);
  }
  return setting;
}

toml::table to_table(const Record& record);

/// Passes `value`, as one of toml++'s types, to `add`.
template <class Add>
void add_value(const Value& value, Add add);

toml::array to_array(const List& list) {
  toml::array array;
  for (const Value& element : list) {
    add_value(element, [&](auto node) { array.push_back(std::move(node)); });
  }
  return array;
}

toml::table to_table(const Record& record) {
  toml::table table;
  for (const Record::Field& field : record) {
    add_value(field.second, [&](auto node) { table.insert(field.first, std::move(node)); });
  }
  return table;
}

template <class Add>
void add_value(const Value& value, Add add) {
  switch (value.kind()) {
    case RD_BOOL:
      return add(value.boolean());
    case RD_INTEGER:
      return add(value.integer());
    case RD_REAL:
      return add(value.number());
    case RD_TEXT:
      return add(value.text());
    case RD_LIST:
      return add(to_array(value.list()));
    case RD_RECORD:
      return add(to_table(value.record()));
    default:
      return;
  }
}

}  // namespace

Setting parse_toml(std::string_view text, const std::string& source) {
  try {
    const std::string name = std::filesystem::path(source).filename();
    return convert(toml::parse(text), name, {source, 1, 1});
  } catch (const toml::parse_error& error) {
    throw UsageError(locate(error.source(), source), std::string(error.description()));
  }
}

Setting read_toml(const std::filesystem::path& file) {
  const std::ifstream stream(file, std::ios::binary);
  if (!stream || std::filesystem::is_directory(file)) {
    throw UsageError({file}, "cannot read this file; check its path");
  }
  std::ostringstream text;
  text << stream.rdbuf();
  return parse_toml(text.view(), file);
}

std::string to_toml(const Record& record) {
  std::ostringstream text;
  text << toml::toml_formatter(to_table(record), toml::format_flags::allow_unicode_strings) << '\n';
  return text.str();
}

}  // namespace redraft
