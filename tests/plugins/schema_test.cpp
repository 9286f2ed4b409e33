#include <nlohmann/json.hpp>

#include "plugins/checks.hpp"
#include "schema/token_filter.hpp"
#include "support/property.hpp"

namespace redraft::testing {
namespace {

using Json = nlohmann::ordered_json;
using State = vlm::Schema::State;

constexpr const char* judge_schema = R"({"type": "object", "properties": {
    "score": {"type": "integer", "minimum": 1, "maximum": 10}, "reason": {"type": "string"}},
    "required": ["score", "reason"], "additionalProperties": false})";

int between(int least, int most) {
  return *rc::gen::resize(100, rc::gen::inRange(least, most + 1));
}

/// A random schema, and a random value that it allows.
std::pair<Json, Json> random_case(int depth = 0) {
  const int low = between(-1200, 1200);
  const int high = low + between(0, 1) * between(0, 1200);
  const int least = between(0, 2);
  const int most = least + between(0, 2);
  switch (between(0, depth < 2 ? 8 : 5)) {
    case 0:
      return {{{"type", "null"}}, nullptr};
    case 1:
      return {{{"type", "boolean"}}, between(0, 1) == 1};
    case 2:
      return {{{"type", "integer"}, {"minimum", low}, {"maximum", high}}, between(low, high)};
    case 3:
      return {
          {{"type", "number"}, {"minimum", low / 100.0}, {"maximum", high / 100.0}},
          between(low, high) / 100.0};
    case 4: {
      const Json values{1, 12, 1.5, "a", "a\"红", nullptr};
      return {{{"enum", values}}, values[between(0, 5)]};
    }
    case 5: {
      const std::array letters{"a", "\"", "\\", "\n", "\x01", "é", "红", "😀"};
      std::string text;
      for (int left = between(least, most); left > 0; --left) {
        text += letters.at(between(0, 7));
      }
      return {{{"type", "string"}, {"minLength", least}, {"maxLength", most}}, text};
    }
    case 6: {
      const auto [items, element] = random_case(depth + 1);
      return {
          {{"type", "array"}, {"items", items}, {"minItems", least}, {"maxItems", most}},
          Json(static_cast<size_t>(between(least, most)), element)};
    }
    default: {
      Json properties = Json::object();
      Json value = Json::object();
      for (int left = between(0, 3); left > 0; --left) {
        const std::string name = "k\"" + std::to_string(left);
        std::tie(properties[name], value[name]) = random_case(depth + 1);
      }
      return {{{"type", "object"}, {"properties", properties}}, value};
    }
  }
}

/// A validator for the schemas of `random_case`, which shares nothing with the code under test.
bool fits(const Json& value, const Json& schema) {
  const auto within = [&](const Json& amount, const char* least, const char* most) {
    return amount.get<double>() >= schema[least].get<double>() &&
           amount.get<double>() <= schema[most].get<double>();
  };
  if (schema.contains("enum")) {
    return std::ranges::count(schema["enum"], value) > 0;
  }
  if (schema["type"] == "integer" ? !value.is_number_integer()
                                  : schema["type"] != value.type_name()) {
    return false;
  }
  if (value.is_string()) {
    const auto starts_character = [](char byte) { return (byte & 0xC0) != 0x80; };
    return within(
        std::ranges::count_if(value.get<std::string>(), starts_character),
        "minLength",
        "maxLength");
  }
  if (value.is_array()) {
    const auto fits_items = [&](const Json& element) { return fits(element, schema["items"]); };
    return within(value.size(), "minItems", "maxItems") && std::ranges::all_of(value, fits_items);
  }
  if (value.is_object()) {
    bool all = value.size() == schema["properties"].size();
    for (const auto& [name, property] : schema["properties"].items()) {
      all = all && value.contains(name) && fits(value[name], property);
    }
    return all;
  }
  return !value.is_number() || within(value, "minimum", "maximum");
}

State after(std::string_view schema, std::string_view text) {
  State state = vlm::Schema(schema).start();
  REQUIRE(state.accept(text));
  return state;
}

bool admits(const vlm::Schema& schema, std::string_view text) {
  State state = schema.start();
  return state.accept(text) && state.complete();
}

std::vector<std::string> single_bytes() {
  std::vector<std::string> tokens;
  tokens.reserve(256);
  for (int byte = 0; byte < 256; ++byte) {
    tokens.emplace_back(1, static_cast<char>(byte));
  }
  return tokens;
}

TEST_CASE(
    "a value that fits its schema is admitted, and no start of it is completed at more length") {
  CHECK_PROPERTY([] {
    const auto [schema, value] = random_case();
    const std::string text = value.dump(between(-1, 2));
    RC_LOG() << schema.dump() << '\n' << text;
    State state = vlm::Schema(schema.dump()).start();
    for (size_t i = 0; i < text.size(); ++i) {
      RC_ASSERT(state.completion().size() <= text.size() - i);
      RC_ASSERT(state.accept(text.substr(i, 1)));
    }
    RC_ASSERT(state.complete());
  });
}

TEST_CASE("any bytes that are accepted complete to JSON that fits the schema") {
  vlm::TokenFilter filter(single_bytes());
  CHECK_PROPERTY([&] {
    const Json schema = random_case().first;
    State state = vlm::Schema(schema.dump()).start();
    std::string text;
    for (int i = 0; i < 40; ++i) {
      RC_LOG() << text << '\n';
      RC_ASSERT(fits(Json::parse(text + state.completion()), schema));
      const std::vector<bool>& allowed = filter.allowed(state);
      std::string choices;
      for (int byte = 0; byte < 256; ++byte) {
        choices.append(allowed[byte] ? 1 : 0, static_cast<char>(byte));
      }
      if (choices.empty()) {
        RC_ASSERT(state.complete());
        break;
      }
      text += *rc::gen::elementOf(choices);
      RC_ASSERT(state.accept(text.substr(text.size() - 1)));
    }
  });
}

TEST_CASE("a string is admitted exactly when nlohmann parses it") {
  const vlm::Schema schema(R"({"type": "string"})");
  const std::string bytes =
      "\x1F \"\\/anu07\x7F\x80\x8F\x90\x9F\xA0\xBF\xC1\xC2\xDF\xE0\xE1\xED\xEF\xF0\xF3\xF4\xF5";
  for (const char first : bytes) {
    for (const char second : bytes) {
      for (const char* rest : {"", "\x80", "\xBF\xBF", "00e9", "D7ff", "d800", "DFFF", "12g4"}) {
        const std::string text = std::string{'"', first, second} + rest + '"';
        if (admits(schema, text) != Json::accept(text)) {
          FAIL_CHECK(text);
        }
      }
    }
  }
  CHECK(admits(schema, R"("\u00e9")"));
}

TEST_CASE("an integer is admitted exactly when it is within its bounds") {
  CHECK_PROPERTY([] {
    const int low = between(-120, 120);
    const int high = low + between(0, 120);
    const vlm::Schema schema(Json{{"type", "integer"}, {"minimum", low}, {"maximum", high}}.dump());
    for (int number = low - 12; number <= high + 12; ++number) {
      RC_ASSERT(admits(schema, std::to_string(number)) == (number >= low && number <= high));
    }
  });
}

TEST_CASE("the completion is the shortest") {
  const auto [schema, start, rest] = GENERATE(
      table<std::string, std::string, std::string>(
          {{judge_schema, "", R"({"score":1,"reason":""})"},
           {judge_schema, R"({ "score": 1)", R"(,"reason":""})"},
           {judge_schema, R"({"score":10,"reason":"a\)", R"(n"})"},
           {judge_schema, "{\"score\":10,\"reason\":\"\xE7\xBA", "\x80\"}"},
           {R"({"type": "integer", "minimum": 95, "maximum": 120})", "1", "00"},
           {R"({"type": "integer", "maximum": -10})", "", "-10"},
           {R"({"type": "number", "minimum": 0.251, "maximum": 0.35})", "", "0.3"},
           {R"({"type": "number", "minimum": 0.251, "maximum": 0.35})", "0.2", "6"},
           {R"({"type": "number"})", "-0", ".1"},
           {R"({"type": "number"})", "-123456789.123456", ""},
           {R"({"const": {"a": 1}})", "{", R"("a":1})"},
           {R"({"type": "array", "items": {"type": "boolean"}})", "[", "]"},
           {R"({"type": "array", "items": {"type": "boolean"}, "minItems": 2})",
            "[f",
            "alse,true]"}}));
  CHECK(after(schema, start).completion() == rest);
}

TEST_CASE("refused bytes leave the state as it was") {
  State state = after(judge_schema, R"({"score":)");
  for (const char* text : {"0", "11", "01", "4.", "-", "\"", "4}", "                 "}) {
    CHECK_FALSE(state.accept(text));
  }
  CHECK(state.accept(R"( 4, "reason": ""})"));
  CHECK_FALSE(state.accept(" "));
}

TEST_CASE("a schema that cannot be kept to is refused, with the cause") {
  std::string deep = R"({"type": "null"})";
  for (int i = 0; i < 9; ++i) {
    deep.insert(0, R"({"type": "array", "items": )").append("}");
  }
  const auto [schema, words] = GENERATE_COPY(
      table<std::string, std::string>(
          {{"{", "not JSON"},
           {"true", "needs an object"},
           {"{}", "no 'type'"},
           {R"({"type": "text"})", "unknown type \"text\""},
           {R"({"type": ["string", "null"]})", "'type' that is not one string"},
           {R"({"anyOf": []})", "'anyOf'"},
           {R"({"type": "string", "pattern": "a"})", "'pattern'"},
           {R"({"type": "object", "properties": {"a": {"$ref": "#"}}})", "'$ref'"},
           {R"({"type": "object", "required": ["a"]})", "not in 'properties'"},
           {R"({"type": "string", "maxLength": -1})", "maxLength"},
           {R"({"type": "string", "minLength": 99999999999})", "minLength"},
           {R"({"type": "string", "enum": [1]})", "no value of its type"},
           {R"({"type": "integer", "minimum": 0.2, "maximum": 0.8})", "no number"},
           {R"({"type": "integer", "minimum": 1e300})", "no number"},
           {R"({"type": "array"})", "no 'items'"},
           {deep, "more than 8 deep"},
           {std::string(100'000, '['), "nested"}}));
  CHECK_THROWS_WITH(vlm::Schema(schema), ContainsSubstring(words));
}

TEST_CASE("the filter allows exactly the tokens that the state accepts, cached or not") {
  std::vector<std::string> tokens{"", "a", "a", "aa", "\"", "\",", "\":", "\"}", "],", "[1", "1,1"};
  for (const char* token :
       {"12", ".5", " \"", "  ", "true", "null", "\\n", "红", "\xE7", "\xBA\xA2"}) {
    tokens.emplace_back(token);
  }
  vlm::TokenFilter filter(tokens);
  CHECK_PROPERTY([&] {
    const auto [schema, value] = random_case();
    State state = vlm::Schema(schema.dump()).start();
    for (const char byte : value.dump(1)) {
      std::vector<bool> expected;
      expected.reserve(tokens.size());
      for (const std::string& token : tokens) {
        expected.push_back(!token.empty() && State(state).accept(token));
      }
      RC_ASSERT(filter.allowed(state) == expected);
      state.accept({&byte, 1});
    }
  });
}

TEST_CASE("a string shares one mask until a token could pass its limit") {
  vlm::TokenFilter filter({"a", "aaa", "\""});
  const auto mask = [&](std::string_view text) {
    return &filter.allowed(after(R"({"type": "string", "maxLength": 6})", text));
  };
  CHECK(mask("\"a") == mask("\"aaa"));
  CHECK(*mask("\"aaaa") == std::vector{true, false, true});
  CHECK(*mask("\"aaaaaa") == std::vector{false, false, true});
}

TEST_CASE("a reply is closed with the longest tokens") {
  const vlm::TokenFilter filter({"}", "\"", ",", ",\"", "reason", "\":\"", ":"});
  CHECK(
      filter.closing(after(judge_schema, R"({"score":4)")) == std::vector<int64_t>{3, 4, 5, 1, 0});
  CHECK_THROWS_WITH(filter.closing(after(judge_schema, "")), ContainsSubstring("cannot spell"));
}

}  // namespace
}  // namespace redraft::testing
