#include "schema/compile.hpp"

#include <nlohmann/json.hpp>
#include <redraft/cxx/error.hpp>

namespace vlm {
namespace {

using Json = nlohmann::ordered_json;
using Kind = Step::Kind;
using Names = std::initializer_list<std::string_view>;

constexpr int32_t max_space = 16;  // Enough to indent, and too little to stall in.
constexpr int max_nesting = 64;
constexpr int64_t max_needed = 10'000;

[[noreturn]] void refuse(const std::string& fault) {
  throw rd::bad_input("the reply's schema " + fault);
}

void allow_only(const Json& schema, Names keywords) {
  const Names everywhere{
      "type", "title", "description", "default", "examples", "$schema", "$comment"};
  for (const auto& [keyword, value] : schema.items()) {
    if (std::ranges::count(keywords, keyword) + std::ranges::count(everywhere, keyword) == 0) {
      refuse(
          "has the keyword '" + keyword + "', which constrained decoding does not support there");
    }
  }
}

bool has_type(const Json& value, std::string_view type) {
  return type == "integer" ? value.is_number_integer() : type == value.type_name();
}

/// Null when it is absent.
const Json& keyword(const Json& schema, const char* name, const char* type) {
  static const Json absent;
  if (schema.contains(name) && !has_type(schema[name], type)) {
    refuse(std::string("has a '") + name + "' that is not one " + type);
  }
  return schema.contains(name) ? schema[name] : absent;
}

double number_or(const Json& value, double fallback) {
  return value.is_null() ? fallback : value.get<double>();
}

/// Each thing counted is needed `copies` times over, for the arrays around it.
Count parse_count(
    const Json& schema, const char* least_name, const char* most_name, int64_t copies) {
  const double unbounded = Count().most;
  const double least = number_or(keyword(schema, least_name, "integer"), 0);
  const double most = number_or(keyword(schema, most_name, "integer"), unbounded);
  if (least < 0 || least > most) {
    refuse(std::string("needs 0 <= ") + least_name + " <= " + most_name);
  }
  if (least * static_cast<double>(copies) > max_needed) {
    refuse(std::string("has a '") + least_name + "' too large for any reply");
  }
  return {static_cast<int32_t>(least), static_cast<int32_t>(std::min(most, unbounded))};
}

class Compiler {
 public:
  std::vector<Step> compile(const Json& schema) && {
    add_space();
    add_value(schema);
    return std::move(steps_);
  }

 private:
  void add_literal(std::vector<std::string> choices) {
    std::ranges::stable_sort(choices, {}, &std::string::size);
    steps_.push_back({.kind = Kind::literal, .choices = std::move(choices)});
  }

  void add_space() { steps_.push_back({.kind = Kind::space, .count = {0, max_space}}); }

  void add_value(const Json& schema) {
    if (!schema.is_object()) {
      refuse("has " + schema.dump() + " where it needs an object with a 'type'");
    }
    const Json& type = keyword(schema, "type", "string");
    if (schema.contains("enum") || schema.contains("const")) {
      add_choice(schema, type);
    } else if (type == "object") {
      add_object(schema);
    } else if (type == "array") {
      add_array(schema);
    } else if (type == "string") {
      add_string(schema);
    } else if (type == "integer" || type == "number") {
      add_number(schema, type == "integer");
    } else {
      allow_only(schema, {});
      if (type != "boolean" && type != "null") {
        refuse(
            type.is_null() ? "has a part with no 'type'" : "has the unknown type " + type.dump());
      }
      add_literal(
          type == "null" ? std::vector<std::string>{"null"}
                         : std::vector<std::string>{"true", "false"});
    }
  }

  void add_choice(const Json& schema, const Json& type) {
    const bool single = schema.contains("const");
    allow_only(schema, {single ? "const" : "enum"});
    const Json values = single ? Json::array({schema["const"]}) : keyword(schema, "enum", "array");
    std::vector<std::string> choices;
    for (const Json& value : values) {
      if (type.is_null() || has_type(value, type.get<std::string>())) {
        choices.push_back(value.dump());
      }
    }
    if (choices.empty()) {
      refuse("has an 'enum' or 'const' with no value of its type");
    }
    add_literal(std::move(choices));
  }

  /// Writes every property and no other, which satisfies any `required` and `additionalProperties`.
  void add_object(const Json& schema) {
    allow_only(schema, {"properties", "required", "additionalProperties"});
    const Json& properties = keyword(schema, "properties", "object");
    for (const Json& name : keyword(schema, "required", "array")) {
      if (!name.is_string() || !properties.contains(name.get<std::string>())) {
        refuse("has " + name.dump() + " in 'required' but not in 'properties'");
      }
    }
    add_literal({"{"});
    add_space();
    size_t left = properties.size();
    for (const auto& [name, property] : properties.items()) {
      add_literal({Json(name).dump()});
      add_space();
      add_literal({":"});
      add_space();
      add_value(property);
      add_space();
      if (--left > 0) {
        add_literal({","});
        add_space();
      }
    }
    add_literal({"}"});
  }

  void add_array(const Json& schema) {
    allow_only(schema, {"items", "minItems", "maxItems"});
    if (!schema.contains("items")) {
      refuse("has an array with no 'items'");
    }
    if (depth_ == max_array_depth) {
      refuse("has arrays more than " + std::to_string(max_array_depth) + " deep");
    }
    const Count count = parse_count(schema, "minItems", "maxItems", copies_);
    add_literal({"["});
    add_space();
    const size_t opening = steps_.size();
    steps_.push_back({.kind = Kind::open_array, .count = count, .depth = depth_});
    add_space();  // Only a comma leads here.

    const int64_t outer_copies = std::exchange(copies_, copies_ * std::max(count.least, 1));
    ++depth_;
    add_value(schema["items"]);
    --depth_;
    copies_ = outer_copies;

    add_space();
    steps_.push_back({.kind = Kind::after_element, .target = opening + 1, .depth = depth_});
    steps_[opening].target = steps_.size();
    add_literal({"]"});
  }

  void add_string(const Json& schema) {
    allow_only(schema, {"minLength", "maxLength"});
    add_literal({"\""});
    steps_.push_back(
        {.kind = Kind::characters,
         .count = parse_count(schema, "minLength", "maxLength", copies_)});
    add_literal({"\""});
  }

  void add_number(const Json& schema, bool integer) {
    constexpr double infinity = std::numeric_limits<double>::infinity();
    allow_only(schema, {"minimum", "maximum"});
    const NumberRange range(
        integer,
        number_or(keyword(schema, "minimum", "number"), -infinity),
        number_or(keyword(schema, "maximum", "number"), infinity));
    if (!range.completion("")) {
      refuse("has no number that can be written between its 'minimum' and 'maximum'");
    }
    steps_.push_back({.kind = Kind::number, .range = range});
  }

  std::vector<Step> steps_;
  size_t depth_ = 0;
  int64_t copies_ = 1;
};

}  // namespace

std::vector<Step> compile_schema(std::string_view text) {
  const auto limit_nesting = [](int depth, Json::parse_event_t /*event*/, const Json& /*parsed*/) {
    if (depth > max_nesting) {
      refuse("is nested more than " + std::to_string(max_nesting) + " deep");
    }
    return true;
  };
  Json schema;
  try {
    schema = Json::parse(text, limit_nesting);
  } catch (const Json::exception& error) {
    refuse(std::string("is not JSON: ") + error.what());
  }
  return Compiler().compile(schema);
}

}  // namespace vlm
