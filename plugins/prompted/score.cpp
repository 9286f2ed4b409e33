#include "score.hpp"

#include <fmt/format.h>

#include <numeric>
#include <ranges>
#include <redraft/cxx/json.hpp>

#include "prompt.hpp"

namespace prompted {
namespace {

/// The object's, or else the prose.
std::string reason_in(std::string_view text, const std::vector<ReplyObject>& objects) {
  static const Pattern fence("```[a-z]*");
  for (const char* key : {"reason", "reasoning", "explanation", "rationale"}) {
    if (!objects.empty() && !objects.back().fields[key].is_null()) {
      return remarks(objects.back().fields[key]);
    }
  }
  std::string prose(text);
  for (const ReplyObject& object : std::views::reverse(objects)) {
    prose.replace(offset(object.source, text), object.source.size(), "\n");
  }
  return std::string(trim(fence.remove_from(prose)));
}

/// No line may sum up the others, since it would stand in for a part that was left out.
rd::List parts_in_lines(std::string_view text) {
  static const Pattern summary(R"(^ score $
      | (?<![a-z]) (?: total | overall | final | average | mean | sum | confidence ) (?![a-z]))");
  rd::List parts;
  for (const auto& [label, number] : numbers_in_lines(text)) {
    if (summary.occurs_in(label)) {
      return {};
    }
    parts.push_back(number);
  }
  return parts;
}

}  // namespace

rd::Record numbers_in_lines(std::string_view text) {
  static const Pattern line(R"(^ [\h*\#-]*+ ( [a-z] [^:*\n]{0,60}+ ) \**+ : [\h*]*+
      ( -? (?: 0 | [1-9]\d{0,8} ) (?: \.\d{1,9} )? ) [\h*.\r]*+ $)");
  constexpr size_t most_lines = 1000;  // A record is searched from its start for each field.
  const std::vector<Pattern::Groups> matches = line.find_all(text);
  if (matches.size() > most_lines) {
    throw unreadable("the reply has too many lines with a number");
  }
  rd::Record numbers;
  for (const Pattern::Groups& match : matches) {
    std::string name = rd::lower_case(trim(match[1]));
    std::ranges::replace(name, ' ', '_');
    const rd::Value number = rd::json_to_value(rd::Json::parse(std::string(match[2])));
    if (numbers.find(name) != nullptr && numbers[name] != number) {
      throw unreadable("the reply has two lines with one label and numbers that differ");
    }
    numbers.set(name, number);
  }
  return numbers;
}

Score read_score(const Reader& reader, std::string_view text) {
  const Reader::Reading reading = reader.read(text);
  return {reading.value, reason_in(text, reading.objects)};
}

Score read_parts(
    const Reader& reader, std::string_view text, const std::string& key, size_t count) {
  const std::string name = rd::lower_case(key);
  const Objects objects = find_objects(text, {name, name + "s"});
  rd::List lists;
  for (const ReplyObject& object : objects.answers) {
    lists.push_back(object.fields[object.fields.find(name) != nullptr ? name : name + "s"]);
  }
  if (lists.empty()) {
    lists.emplace_back(parts_in_lines(text));
  }
  if (objects.broken || lists.front() == rd::List()) {
    throw unreadable("the reply has no valid JSON object with a list under \"" + key + '"');
  }
  std::vector<double> scores;
  for (const rd::Value& given : lists) {
    std::vector<double> these;
    for (const rd::Value& part : given.kind() == RD_LIST ? given.list() : rd::List{given}) {
      these.push_back(reader.read_field(part, key));
    }
    if (these.size() != count) {
      throw unreadable(fmt::format("the reply lists {} scores, not {}", these.size(), count));
    }
    if (!scores.empty() && these != scores) {
      throw unreadable("the reply gives lists of scores that differ");
    }
    scores = std::move(these);
  }
  const double sum = std::accumulate(scores.begin(), scores.end(), 0.0);
  return {sum / static_cast<double>(count), reason_in(text, objects.answers)};
}

Score read_strictly(const Reader& reader, std::string_view text, const std::string& key) {
  text.remove_prefix(std::min(text.find('{'), text.size()));
  text = text.substr(0, text.rfind('}') + 1);
  const rd::Json object = rd::Json::parse(std::string(text), nullptr, /*allow_exceptions=*/false);
  const auto score = object.find(key);
  if (score == object.end() || !(score->is_number() || score->is_boolean())) {
    throw unreadable("the reply is not one valid JSON object with a number under \"" + key + '"');
  }
  const auto reason = object.find("reason");
  return {
      reader.read_field(rd::json_to_value(*score), key),
      reason != object.end() && reason->is_string() ? reason->get<std::string>() : ""};
}

}  // namespace prompted
