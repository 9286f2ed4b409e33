#include "plugins/checks.hpp"
#include "support/property.hpp"

namespace redraft::testing {
namespace {

constexpr const char* arrow_format = "trace_start = ''\ntrace_end = '=>'";

Record red_cube() {
  return {{"prompt", "a red cube"}, {"images", {}}};
}

List messages(const std::string& use, const std::string& options, const Record& input) {
  const Record asked = output_of(Component(use, options).ask(input));
  REQUIRE(asked["requests"].list().size() == 1);
  return asked["requests"].list()[0]["messages"].list();
}

std::string question(const std::string& options, const Record& input = red_cube()) {
  return messages("prompted/thinker", options, input).back()["content"].list().back().text();
}

std::string written(Component& component, const Record& target) {
  const Record output = output_of(component.write(red_cube(), target));
  return output["replies"].list().at(0)["content"].list().at(0).text();
}

Value picture(int index) {
  return output_of(Component("puzzles/maze").item(index))["images"].list().at(0);
}

/// Text made of the pieces that the readers look for.
std::string tricky_text() {
  const std::vector<std::string> pieces{
      "a",
      " ",
      "\n",
      "=",
      ">",
      "<think>",
      "{",
      "}",
      "\"",
      "'",
      "\\",
      ",",
      "None",
      "红",
      "{\"answer\": false}",
      "</think>"};
  std::string text;
  for (const auto& piece : *rc::gen::scale(
           0.1, rc::gen::container<std::vector<std::string>>(rc::gen::elementOf(pieces)))) {
    text += piece;
  }
  return text;
}

TEST_CASE("the thinker's default template asks for the format that it reads") {
  CHECK_THAT(
      question(""),
      ContainsSubstring("a red cube") &&
          ContainsSubstring("with <think> and end it with </think>"));
  CHECK_THAT(question(arrow_format), ContainsSubstring("End that reasoning with =>"));
  CHECK_THAT(question("trace_end = ''"), !ContainsSubstring("think"));
}

TEST_CASE("a request has the system message, then the images with the output last, then the text") {
  const Value first = picture(0);
  const Value output = picture(1);
  const Value extra = picture(2);
  const Record input{{"prompt", "p"}, {"output", output}, {"hint", extra}, {"images", List{first}}};
  const List sent =
      messages("prompted/verifier", "template = '{{ prompt }}'\nsystem = '{{ s }}'", input);
  REQUIRE(sent.size() == 2);
  CHECK(sent[0] == Record{{"role", "system"}, {"content", List{"{{ s }}"}}});
  CHECK(sent[1] == Record{{"role", "user"}, {"content", List{first, extra, output, "p"}}});
}

TEST_CASE("the verifier's default template says which picture to judge") {
  const auto text_for = [](const Value& images) {
    const Record input{{"prompt", "p"}, {"images", images}, {"output", picture(1)}};
    return messages("prompted/verifier", "", input).at(0)["content"].list().back().text();
  };
  CHECK(text_for({}).starts_with("The picture was made for this request: p\n"));
  CHECK(text_for(List{picture(0)}).starts_with("The last picture"));
}

TEST_CASE("inserted text and Markdown headings stay text") {
  const std::string text = "{{ 1 + 1 }} {% include \"x\" %}";
  CHECK(
      question(R"(template = "## Task\n{{ prompt }}")", {{"prompt", text}}) == "## Task\n" + text);
}

TEST_CASE("a template reads the other inputs that it declares") {
  const std::string options =
      "template = '{% for tag in tags %}{{ loop.index1 }}{{ tag.name }}{% endfor %}'\nvariables = "
      "['tags']";
  const List tags{Record{{"name", "a"}}, Record{{"name", "b"}}};
  CHECK(question(options, {{"prompt", ""}, {"tags", tags}}) == "1a2b");
}

TEST_CASE("a bad template is refused at creation") {
  const auto [source, words] = GENERATE(
      table<std::string, std::string>(
          {{"{{ promt }}", "did you mean 'prompt'?"},
           {"{% if false %}{{ upper(promt) }}{% endif %}", "unknown variable 'promt'"},
           {"{% set x = promt %}{{ x }}", "unknown variable 'promt'"},
           {"{{ prompt", "line 1"},
           {"{% if prompt %}", "unmatched if"},
           {"{% include \"notes.txt\" %}", "cannot include a file"},
           {"{% extends \"notes.txt\" %}", "cannot include a file"}}));
  CHECK_THROWS_WITH(
      Component("prompted/thinker", "template = '" + source + "'"),
      ContainsSubstring(words) && ContainsSubstring("options.toml:2:"));
}

TEST_CASE("a template file is read as any editor saves it") {
  const TemporaryFolder folder;
  const auto option = [&](std::string_view content) {
    return "template_file = '" + folder.write("prompt.txt", content).string() + "'";
  };
  CHECK(
      question(option(
          "\xEF\xBB\xBF"
          "Draw\r\n{{ prompt }}\r\n")) == "Draw\na red cube");
  CHECK_THROWS_WITH(
      question(option("caf\xE9 {{ prompt }}")), ContainsSubstring("save it as UTF-8"));
}

TEST_CASE("the thinker splits a reply into trace and instruction") {
  const auto [options, reply, trace, instruction] = GENERATE(
      table<std::string, std::string, std::string, std::string>(
          {{"", "<think>\n why \n</think>\n\n do it\n", "why", "do it"},
           {"", "why</think>do it", "why", "do it"},
           {"", "Sure. <think>why</think>do it", "why", "do it"},
           {"", "why</think>write <think>", "why", "write <think>"},
           {arrow_format, "a1 a2 b2 => D R", "a1 a2 b2", "D R"},
           {arrow_format, "=> D => R", "", "D => R"},
           {"trace_start = '--'\ntrace_end = '--'", "-- why -- do it", "why", "do it"},
           {"trace_end = ''", " <think> do it ", "", "<think> do it"}}));
  const Record read = output_of(Component("prompted/thinker", options).read(red_cube(), reply));
  CHECK(read["trace"].text() == trace);
  CHECK(read["instruction"].text() == instruction);
}

TEST_CASE("a thinker's reply with no closing mark or no instruction is unreadable") {
  Component thinker("prompted/thinker");
  check_failure(thinker.read(red_cube(), "<think>why, do it"), RD_UNREADABLE, "'</think>'");
  check_failure(thinker.read(red_cube(), "<think>why</think> \n"), RD_UNREADABLE, "no instruction");
}

TEST_CASE("the thinker writes its parts between single spaces") {
  const Record target{{"trace", "a1 a2 b2"}, {"instruction", "D R"}};
  const auto [options, reply] = GENERATE(
      table<std::string, std::string>(
          {{arrow_format, "a1 a2 b2 => D R"},
           {"", "<think> a1 a2 b2 </think> D R"},
           {"trace_end = ''", "D R"}}));
  Component thinker("prompted/thinker", options);
  CHECK(written(thinker, target) == reply);
}

TEST_CASE("the thinker reads back what it writes, or refuses to write it") {
  const auto [options, mark] =
      GENERATE(table<std::string, std::string>({{"", "</think>"}, {arrow_format, "=>"}}));
  Component thinker("prompted/thinker", options);
  CHECK_PROPERTY([&] {
    const Record target{
        {"trace", "a" + tricky_text() + "z"}, {"instruction", "a" + tricky_text() + "z"}};
    if (target["trace"].text().find(mark) != std::string::npos) {
      RC_ASSERT(thinker.write(red_cube(), target).status == RD_BAD_INPUT);
    } else {
      RC_ASSERT(thinker.read(red_cube(), written(thinker, target)).output == target);
    }
  });
}

TEST_CASE("the verifier reads an answer as a careful person would") {
  const std::string reply = GENERATE(
      R"({"answer": false, "explanation": "it's {blue}", "edit_prompt": "Redden"})",
      "```json\n{\n \"answer\": false,\n \"explanation\": \"it's {blue}\",\n \"edit_prompt\": "
      "\"Redden\",\n}\n```",
      R"(<think>{"answer": true}? {"answer": no.</think>{"answer": false, "explanation": "it's {blue}", "edit_prompt": "Redden"})",
      R"(Say {"answer": true}.</think> {"answer": "False", "explanation": "it's {blue}", "edit_prompt": "Redden"})",
      R"(Here's {my} view: {"Answer": FALSE, "Explanation": "it's {blue}", "edit_prompt": "Redden"} That's all.)",
      R"({'answer': False, 'explanation': 'it\'s {blue}', 'edit_prompt': 'Redden', 'x': None})",
      R"(As {"answer": true|false}: {"answer": "no", "explanation": ["it's {blue}"], "edit_prompt": "Redden"})",
      R"({"answer": false} so {"result": {"answer": false, "explanation": "it's {blue}", "edit_prompt": "Redden"}})");
  CAPTURE(reply);
  const Record expected{
      {"verdict", false}, {"confidence", 0.0}, {"explanation", "it's {blue}"}, {"edit", "Redden"}};
  CHECK(output_of(Component("prompted/verifier").read(red_cube(), reply)) == expected);
}

TEST_CASE("a verifier's reply may leave out the edit, and break a line in a string") {
  const Result read = Component("prompted/verifier")
                          .read(red_cube(), "{\"answer\": True, \"explanation\": \"a\nb\"}");
  CHECK(
      output_of(read) ==
      Record{{"verdict", true}, {"confidence", 1.0}, {"explanation", "a\nb"}, {"edit", ""}});
}

TEST_CASE("the verifier never guesses") {
  const std::string reply = GENERATE(
      as<std::string>(),
      "",
      "ANSWER: C",
      "It is true that the cube is not red.",
      R"({"answer": "C"})",
      R"({"answer": null})",
      R"({"answer": 1})",
      R"({"answer": "not true"})",
      R"({"answer": true|false})",
      R"({"verdict": true})",
      R"({"answer": true} or rather {"answer": false})",
      R"({"answer": true} or rather {"answer": false, "explanation": "a "red" cube"})",
      R"({"answer": true, "answer": false})",
      R"({"answer": true, "explanation": "cut o)",
      R"(<think>{"answer": true})",
      R"(<think>{"answer": true}</think>I cannot tell.)",
      "{\"answer\": " + std::string(100'000, '['));
  CAPTURE(reply.substr(0, 100));
  CHECK(Component("prompted/verifier").read(red_cube(), reply).status == RD_UNREADABLE);
}

TEST_CASE("the verifier reads back what it writes") {
  Component verifier("prompted/verifier");
  CHECK(
      written(verifier, {{"verdict", true}}) ==
      R"({"answer":true,"explanation":"","edit_prompt":""})");
  CHECK_PROPERTY([&](bool verdict) {
    const Record target{
        {"verdict", verdict},
        {"confidence", verdict ? 1.0 : 0.0},
        {"explanation", tricky_text()},
        {"edit", tricky_text()}};
    RC_ASSERT(verifier.read(red_cube(), written(verifier, target)).output == target);
  });
}

TEST_CASE("any reply is either read or unreadable") {
  Component verifier("prompted/verifier");
  CHECK_PROPERTY([&](const std::string& bytes) {
    const rd_status status =
        verifier.read(red_cube(), tricky_text() + bytes + tricky_text()).status;
    RC_ASSERT(status == RD_OK || status == RD_UNREADABLE);
  });
}

}  // namespace
}  // namespace redraft::testing
