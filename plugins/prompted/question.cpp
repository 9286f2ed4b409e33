#include "question.hpp"

#include <fmt/format.h>

#include <cmath>
#include <redraft/cxx/suggest.hpp>

#include "json_reply.hpp"
#include "logprobs.hpp"
#include "reply.hpp"

namespace prompted {
namespace {

/// So that JSON and templates write 4, and not 4.0.
rd::Value plain(double number) {
  return number == std::floor(number) ? rd::Value(std::llround(number)) : rd::Value(number);
}

std::string read_rubric(const rd::Record& table, const std::string& prefix) {
  const rd::Value& file = table["file"];
  const std::string option = prefix + (file.is_null() ? "rubric" : "file");
  std::string rubric = file.is_null() ? inline_text(option, table["rubric"], "file")
                                      : read_text_file(option, file.text());
  if (trim(rubric).empty()) {
    throw rd::bad_option(option, "the rubric is empty; say what earns a high and a low score");
  }
  return rubric;
}

bool has_own_template(const rd::Record& table) {
  return table["rubric"].is_null() && table["file"].is_null();
}

Prompt make_prompt(
    rd::Record options,
    const std::string& dimension,
    const rd::Record& table,
    const std::string& prefix,
    const Scale& scale) {
  const bool has_template = has_own_template(table);
  if (has_template) {
    options.set("template", table["template"]);
    options.set("template_file", table["template_file"]);
  }
  return {
      options,
      {"prompt", "images", "references", "trace", "details", "parts"},
      {{"dimension", dimension},
       {"rubric", has_template ? "" : read_rubric(table, prefix)},
       {"lowest", plain(scale.lowest)},
       {"highest", plain(scale.highest)},
       {"whole", scale.whole},
       {"score_key", options["score_key"]}},
      has_template ? prefix : ""};
}

bool is_absent(const rd::Value& value) {
  return value.is_null() || (value.kind() == RD_LIST && value.list().empty());
}

}  // namespace

Scale parse_scale(const rd::Value& value, const std::string& option) {
  constexpr double limit = 1e6;
  const rd::List& ends = value.list();
  const auto is_end = [](const rd::Value& end) {
    return end.kind() != RD_BOOL && std::abs(end.number()) <= limit;
  };
  if (ends.size() != 2 || !std::ranges::all_of(ends, is_end) ||
      ends[0].number() >= ends[1].number()) {
    throw rd::bad_option(
        option,
        "'scale' must be the lowest score and then the highest, as in [1, 5], and within a "
        "million of 0");
  }
  const bool whole = ends[0].kind() == RD_INTEGER && ends[1].kind() == RD_INTEGER;
  return {ends[0].number(), ends[1].number(), whole};
}

Question::Question(
    const rd::Record& options,
    std::string dimension,
    const rd::Record& table,
    const std::string& prefix,
    std::vector<std::string> inputs)
    : dimension_(std::move(dimension)),
      inputs_(std::move(inputs)),
      score_key_(options["score_key"].text()),
      strict_(options["strict"].boolean()),
      expected_(options["expected"].boolean()),
      scale_(parse_scale(table["scale"], prefix + "scale")),
      sees_(parse_sees(table["sees"], prefix + "sees")),
      order_(table["sees"].is_null() ? Prompt::Order::output_last : Prompt::Order::as_given),
      prompt_(make_prompt(options, dimension_, table, prefix, scale_)),
      reader_(scale_, dimension_, score_key_) {
  if (has_own_template(table)) {
    check_sees_what_it_reads();
  }
  if (expected_ &&
      (!scale_.whole || scale_.lowest < 0 || scale_.highest > 9 || !table["parts"].is_null())) {
    throw rd::bad_option(
        "expected",
        "'expected' reads the score from one token, so '" + dimension_ +
            "' needs a scale of whole numbers within 0 to 9, and no 'parts'");
  }
  if (!table["parts"].is_null()) {
    if (strict_) {
      throw rd::bad_option(prefix + "parts", "'strict' reads one number, so it rules out 'parts'");
    }
    parts_.emplace(prefix + "parts", table["parts"].text(), inputs_);
  }
}

std::vector<Question::ShownInput> Question::parse_sees(
    const rd::Value& names, const std::string& option) const {
  std::vector<ShownInput> sees;
  if (names.is_null()) {
    for (const std::string& name : inputs_) {
      sees.push_back({name, false});
    }
    return sees;
  }
  for (const rd::Value& entry : names.list()) {
    const bool optional = entry.text().ends_with('?');
    const std::string name = entry.text().substr(0, entry.text().size() - (optional ? 1 : 0));
    if (!has(inputs_, name)) {
      throw rd::bad_option(
          option,
          fmt::format(
              "'sees' names '{}', which is neither a port nor among 'variables'{}",
              name,
              rd::did_you_mean(name, inputs_)));
    }
    sees.push_back({name, !optional && name != "images"});
  }
  if (sees.empty()) {
    throw rd::bad_option(option, "'sees' is empty; leave it out to show every input");
  }
  return sees;
}

void Question::check_sees_what_it_reads() const {
  for (const std::string& name : inputs_) {
    if (prompt_.reads(name) && std::ranges::find(sees_, name, &ShownInput::name) == sees_.end()) {
      throw rd::bad_option(
          prompt_.option(),
          fmt::format(
              "the template reads '{}', which the dimension '{}' does not see; add it to 'sees'",
              name,
              dimension_));
    }
  }
}

rd::Record Question::shown(const rd::Record& input) const {
  rd::Record values;
  rd::Record spellings;
  rd::List details;
  for (const auto& [name, needed] : sees_) {
    const rd::Value& value = input[name];
    const rd::Value& spelling = input["as_written"][name];
    const rd::Value& printed = spelling.is_null() ? value : spelling;
    if (needed && is_absent(printed)) {
      throw rd::bad_port(
          name,
          fmt::format(
              R"(the dimension '{0}' sees '{1}', but this item has none; bind it in the node's )"
              R"('in', or write "{1}?" in 'sees' to judge without it)",
              dimension_,
              name));
    }
    values.set(name, value);
    if (!has(judge_ports, name) && !is_absent(printed) && pictures_in(value).empty()) {
      details.emplace_back(rd::Record{{"name", name}, {"value", printed}});
    }
    spellings.set(name, spelling);
  }
  for (const std::string& name : inputs_) {
    if (values.find(name) == nullptr) {
      values.set(name, {});
    }
  }
  values.set("as_written", std::move(spellings));
  values.set("details", std::move(details));
  values.set("parts", parts_ ? rd::Value(parts_->count(input)) : rd::Value());
  return values;
}

std::string Question::reply_schema(const rd::Value& parts) const {
  rd::Record score{
      {"type", scale_.whole ? "integer" : "number"},
      {"minimum", plain(scale_.lowest)},
      {"maximum", plain(scale_.highest)}};
  if (!parts.is_null()) {
    score = {{"type", "array"}, {"items", score}, {"minItems", parts}, {"maxItems", parts}};
  }
  return object_schema({{score_key_, score}, {"reason", rd::Record{{"type", "string"}}}});
}

rd::Record Question::request(const rd::Record& input) const {
  const rd::Record values = shown(input);
  rd::Record request = prompt_.request(input, values, order_);
  request.set("reply_schema", reply_schema(values["parts"]));
  if (expected_) {
    request.set("want_logprobs", true);
  }
  return request;
}

double Question::expected_score(const rd::Value& reply, std::string_view text) const {
  const rd::Value& tokens = reply["logprobs"];
  if (tokens.is_null() || tokens.list().empty()) {
    throw rd::Error(
        RD_FATAL,
        "the backend gives no token probabilities, which 'expected' needs; set expected = false");
  }
  const Reader::Reading reading = reader_.read(text);
  if (const auto mean = expected_digit(
          tokens.list(), text, reading.at, reading.value, scale_.lowest, scale_.highest)) {
    return *mean;
  }
  throw unreadable("the score is not one digit among the reply's tokens, which 'expected' needs");
}

Score Question::read(const rd::Record& input, const rd::Value& reply) const {
  const std::string text = finished_reply(reply).text;
  if (parts_) {
    return read_parts(reader_, text, score_key_, parts_->count(input));
  }
  if (strict_) {
    // Official parsers see a thought's braces.
    read_strictly(reader_, reply_text(reply), score_key_);
  }
  Score score = strict_ ? read_strictly(reader_, text, score_key_) : read_score(reader_, text);
  score.value = expected_ ? expected_score(reply, text) : score.value;
  return score;
}

std::string Question::demand(const rd::Record& input) const {
  const std::string one = fmt::format(
      "a {}number from {} to {}", scale_.whole ? "whole " : "", scale_.lowest, scale_.highest);
  return parts_ ? fmt::format("a list of {}, each {}", parts_->count(input), one) : one;
}

std::string Question::write(const Score& score) const {
  if (parts_) {
    throw rd::bad_input(
        "the dimension '" + dimension_ + "' has 'parts', and their mean does not tell them");
  }
  return json_text({{score_key_, plain(score.value)}, {"reason", score.reason}});
}

}  // namespace prompted
