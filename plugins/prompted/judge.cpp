#include "judge.hpp"

#include <fmt/format.h>

#include <cmath>
#include <redraft/cxx/suggest.hpp>

#include "json_reply.hpp"

namespace prompted {
namespace {

constexpr std::array<std::string_view, 5> ports{
    "prompt", "images", "references", "trace", "output"};
constexpr std::array<std::string_view, 7> template_names{
    "pictures", "details", "dimension", "rubric", "lowest", "highest", "whole"};

bool has(const auto& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

std::vector<std::string> input_names(const rd::Value& variables) {
  std::vector<std::string> names(ports.begin(), ports.end());
  for (const rd::Value& variable : variables.is_null() ? rd::List{} : variables.list()) {
    if (has(template_names, variable.text())) {
      throw rd::bad_option(
          "variables",
          fmt::format(
              R"(the judge's template has a '{0}' of its own; list another name, and bind it as )"
              R"(in = {{ item_{0} = "item.{0}" }})",
              variable.text()));
    }
    if (!has(names, variable.text())) {
      names.push_back(variable.text());
    }
  }
  return names;
}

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

/// So that JSON and templates write 4, and not 4.0.
rd::Value plain(double number) {
  return number == std::floor(number) ? rd::Value(std::llround(number)) : rd::Value(number);
}

std::string read_rubric(const rd::Value& table, const std::string& prefix) {
  const rd::Value& file = table["file"];
  const std::string option = prefix + (file.is_null() ? "rubric" : "file");
  std::string rubric =
      file.is_null() ? table["rubric"].text() : read_text_file(option, file.text());
  if (trim(rubric).empty()) {
    throw rd::bad_option(option, "the rubric is empty; say what earns a high and a low score");
  }
  return rubric;
}

Prompt make_prompt(rd::Record options, const std::string& name, const Scale& scale) {
  const rd::Value table = options["dimensions"][name];
  const std::string prefix = "dimensions." + name + ".";
  const bool has_template = table["rubric"].is_null() && table["file"].is_null();
  if (has_template) {
    options.set("template", table["template"]);
    options.set("template_file", table["template_file"]);
  }
  return {
      options,
      {"prompt", "images", "references", "trace", "details"},
      {{"dimension", name},
       {"rubric", has_template ? "" : read_rubric(table, prefix)},
       {"lowest", plain(scale.lowest)},
       {"highest", plain(scale.highest)},
       {"whole", scale.whole}},
      has_template ? prefix : ""};
}

std::string reply_schema(const Scale& scale) {
  const rd::Record score{
      {"type", scale.whole ? "integer" : "number"},
      {"minimum", plain(scale.lowest)},
      {"maximum", plain(scale.highest)}};
  return object_schema({{"score", score}, {"reason", rd::Record{{"type", "string"}}}});
}

bool is_absent(const rd::Value& value) {
  return value.is_null() || (value.kind() == RD_LIST && value.list().empty());
}

}  // namespace

Judge::Judge(const rd::Setup& setup) : inputs_(input_names(setup.options["variables"])) {
  const Scale usual_scale = parse_scale(setup.options["scale"], "scale");
  for (const auto& [name, table] : setup.options["dimensions"].record()) {
    const std::string prefix = "dimensions." + name + ".";
    const Scale scale =
        table["scale"].is_null() ? usual_scale : parse_scale(table["scale"], prefix + "scale");
    dimensions_.push_back(
        {name,
         scale,
         parse_sees(table["sees"], prefix + "sees"),
         make_prompt(setup.options, name, scale),
         ScoreReader(name, scale)});
  }
}

std::vector<Judge::Sight> Judge::parse_sees(
    const rd::Value& names, const std::string& option) const {
  std::vector<Sight> sees;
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

/// Either slip would have the judge score without something that the user meant it to see.
void Judge::check_bound(const rd::Record& input) const {
  for (const auto& [name, value] : input) {
    if (!has(inputs_, name)) {
      throw rd::Error(
          RD_FATAL,
          "the node binds '" + name + "', which the judge does not show; list it in 'variables'");
    }
  }
  for (const std::string& name : inputs_) {
    if (!has(ports, name) && input.find(name) == nullptr) {
      throw rd::Error(RD_FATAL, "'variables' lists '" + name + "'; bind it in the node's 'in'");
    }
  }
}

rd::Record Judge::shown_to(const Dimension& dimension, const rd::Record& input) const {
  rd::Record shown;
  for (const std::string& name : inputs_) {
    shown.set(name, {});
  }
  for (const auto& [name, needed] : dimension.sees) {
    if (needed && is_absent(input[name])) {
      throw rd::bad_input(
          fmt::format(
              R"(the dimension '{0}' sees '{1}', but this item has none; bind it in the node's )"
              R"('in', or write "{1}?" in 'sees' to judge without it)",
              dimension.name,
              name));
    }
    shown.set(name, input[name]);
  }
  rd::List details;
  for (const auto& [name, value] : shown) {
    if (!has(ports, name) && !is_absent(value) && pictures_in(value).empty()) {
      details.emplace_back(rd::Record{{"name", name}, {"value", value}});
    }
  }
  shown.set("details", std::move(details));
  return shown;
}

rd::List Judge::ask(const rd::Record& input) const {
  check_bound(input);
  rd::List requests;
  for (const Dimension& dimension : dimensions_) {
    rd::Record request = dimension.prompt.request(shown_to(dimension, input));
    request.set("reply_schema", reply_schema(dimension.scale));
    requests.emplace_back(std::move(request));
  }
  return requests;
}

rd::Record Judge::read(const rd::Record& /*input*/, const rd::List& replies) const {
  const auto read_score = [this](const rd::Value& reply, size_t index) {
    const Dimension& dimension = dimensions_.at(index);
    try {
      return dimension.reader.read(reply_text(reply));
    } catch (const rd::Error& error) {
      throw rd::Error(error.status(), "for '" + dimension.name + "', " + error.what());
    }
  };
  const std::vector<Score> found = rd::read_each(replies, read_score);
  rd::Record scores;
  rd::Record reasons;
  for (size_t i = 0; i < dimensions_.size(); ++i) {
    scores.set(dimensions_[i].name, found.at(i).value);
    reasons.set(dimensions_[i].name, found.at(i).reason);
  }
  return {{"scores", std::move(scores)}, {"reasons", std::move(reasons)}};
}

rd::List Judge::write(const rd::Record& /*input*/, const rd::Record& target) const {
  rd::List replies;
  for (const Dimension& dimension : dimensions_) {
    const rd::Value& score = target["scores"][dimension.name];
    if (!score.is_number() || !dimension.scale.holds(score.number())) {
      throw rd::bad_input(
          fmt::format(
              "the target's 'scores.{}' must be a number from {} to {}",
              dimension.name,
              dimension.scale.lowest,
              dimension.scale.highest));
    }
    const std::string reason = remarks(target["reasons"][dimension.name]);
    replies.emplace_back(
        text_reply(json_text({{"score", plain(score.number())}, {"reason", reason}})));
  }
  return replies;
}

}  // namespace prompted
