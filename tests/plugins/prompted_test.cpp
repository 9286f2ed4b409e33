#include <catch2/catch_approx.hpp>
#include <cmath>

#include "plugins/prompted_support.hpp"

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
           {"", "why</think>write <think> on it", "why", "write <think> on it"},
           {arrow_format, "a1 a2 b2 => D R", "a1 a2 b2", "D R"},
           {arrow_format, "=> D => R", "", "D => R"},
           {"trace_start = '--'\ntrace_end = '--'", "-- why -- do it", "why", "do it"},
           {"trace_end = ''", " do it ", "", "do it"}}));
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
    if (thinker.write(red_cube(), target).status == RD_BAD_INPUT) {
      const std::string both = target["trace"].text() + target["instruction"].text();
      RC_ASSERT(both.find(mark) != both.npos || both.find("think>") != both.npos);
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
  const Record output = output_of(Component("prompted/verifier").read(red_cube(), reply));
  for (const auto& [port, value] : expected) {
    CHECK(output[port] == value);
  }
  CHECK(output["trace"].is_null() == (reply.find("</think>") == std::string::npos));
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
      "Yes?",
      "Yes or no.",
      "Yes. No.",
      "Yes\nNo",
      "Yes, but the cube is blue.",
      "No doubt.",
      "Not yes.",
      "Yesterday.",
      "No...",
      "<think>Yes.",
      "<think>Yes.</think>",
      R"({"verdict": false} Yes.)",
      "It is true that the cube is not red.",
      R"({"answer": "C"})",
      R"({"answer": null})",
      R"({"answer": 1})",
      R"({"answer": "not true"})",
      R"({"answer": true|false})",
      R"({"verdict": true})",
      R"({"answer": true} or rather {"answer": false})",
      R"({"checks": [{"question": "is it red", "answer": true}], "verdict": false})",
      R"({"answer": true} or rather {"answer": false, "explanation": "a "red" cube"})",
      R"({"answer": true, "answer": false})",
      R"({"answer": true, "explanation": "cut o)",
      R"(<think>{"answer": true})",
      R"(<think>{"answer": true}</think>I cannot tell.)",
      "{\"answer\": " + std::string(100'000, '['));
  CAPTURE(reply.substr(0, 100));
  CHECK(Component("prompted/verifier").read(red_cube(), reply).status == RD_UNREADABLE);
}

TEST_CASE("the verifier reads a plain yes or no") {
  Component verifier("prompted/verifier");
  for (const char* yes :
       {"Yes.", " yes\n", "YES!", "**Yes**.", "\"Yes.\"", "True", "Answer: yes"}) {
    CAPTURE(yes);
    CHECK(
        output_of(verifier.read(red_cube(), yes)) ==
        Record{{"verdict", true}, {"confidence", 1.0}, {"explanation", ""}, {"edit", ""}});
  }
  for (const char* no : {"No.", "no", "No。", "`false`", "**Answer:** No", "Yes?</think>No."}) {
    CAPTURE(no);
    CHECK_FALSE(output_of(verifier.read(red_cube(), no))["verdict"].boolean());
  }
}

TEST_CASE("a plain verifier asks for yes or no, and writes that") {
  Component verifier("prompted/verifier", "plain = true");
  const Value request = output_of(verifier.ask(red_cube()))["requests"].list().at(0);
  CHECK(content_of(request).back().text().ends_with("implies. Answer yes or no."));
  CHECK(request["reply_schema"].is_null());
  CHECK(written(verifier, {{"verdict", true}}) == "Yes.");
  const std::string reply = written(verifier, {{"verdict", false}, {"trace", "blue"}});
  CHECK(reply == "<think> blue </think> No.");
  CHECK(output_of(verifier.read(red_cube(), reply))["trace"].text() == "blue");
  check_failure(
      verifier.write(red_cube(), {{"verdict", false}, {"edit", "Redden"}}), RD_BAD_INPUT, "plain");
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
        {"explanation", "(" + tricky_text() + ")"},
        {"edit", "(" + tricky_text() + ")"}};
    RC_ASSERT(verifier.read(red_cube(), written(verifier, target)).output == target);
  });
}

TEST_CASE("the verifier writes and reads a trace, and drops the blanks around its texts") {
  Component verifier("prompted/verifier");
  CHECK(
      written(verifier, {{"verdict", true}, {"trace", "one cube"}}) ==
      R"(<think> one cube </think> {"answer":true,"explanation":"","edit_prompt":""})");
  const std::string reply =
      R"(<think> one cube </think> {"answer": true ,"explanation":" is red ","edit_prompt":" "})";
  CHECK(
      verifier.read(red_cube(), reply).output == Record{
                                                     {"verdict", true},
                                                     {"confidence", 1.0},
                                                     {"explanation", "is red"},
                                                     {"edit", ""},
                                                     {"trace", "one cube"}});
}

TEST_CASE("any reply is either read or unreadable") {
  Component verifier("prompted/verifier");
  CHECK_PROPERTY([&](const std::string& bytes) {
    const rd_status status =
        verifier.read(red_cube(), tricky_text() + bytes + tricky_text()).status;
    RC_ASSERT(status == RD_OK || status == RD_UNREADABLE);
  });
}

using Chances = std::vector<std::pair<std::string, double>>;

/// The first of `chances` is the token that was written.
Value token(const Chances& chances) {
  List likeliest;
  for (const auto& [text, chance] : chances) {
    likeliest.emplace_back(Record{{"text", text}, {"logp", std::log(chance)}});
  }
  Record written = likeliest.front().record();
  written.set("likeliest", likeliest);
  return written;
}

Value sure(const std::string& text) {
  return token({{text, 1}});
}

Record reply_of(const List& tokens) {
  std::string text;
  for (const Value& each : tokens) {
    text += each["text"].text();
  }
  return {{"content", List{text}}, {"logprobs", tokens}};
}

Record reply_with(const Chances& answer) {
  return reply_of({sure(R"({"answer":)"), token(answer), sure("}")});
}

Record verified(const List& replies) {
  Component verifier("prompted/verifier", "votes = " + std::to_string(replies.size()));
  return output_of(read_replies(verifier, replies));
}

Catch::Approx confidence(const List& replies) {
  return Catch::Approx(verified(replies)["confidence"].number());
}

TEST_CASE("the verifier asks once for each vote, with a strict schema and for probabilities") {
  const Record asked = output_of(Component("prompted/verifier", "votes = 3").ask(red_cube()));
  REQUIRE(asked["requests"].list().size() == 3);
  const Value request = asked["requests"].list().back();
  CHECK(request["want_logprobs"].boolean());
  CHECK(
      request["reply_schema"].text() ==
      R"({"type":"object","properties":{"answer":{"type":"boolean"},"explanation":{"type":"string"},)"
      R"("edit_prompt":{"type":"string"}},"required":["answer","explanation","edit_prompt"],)"
      R"("additionalProperties":false})");
}

TEST_CASE("confidence is the probability of true among true and false, however they are spelled") {
  const Chances spellings{
      {" true", 0.5},
      {"True", 0.1},
      {" false", 0.15},
      {" \"no", 0.05},
      {" null", 0.1},
      {" not", 0.1}};
  CHECK(confidence({reply_with(spellings)}) == 0.6 / 0.8);
  CHECK(confidence({reply_with({{" false", 0.6}, {" true", 0.2}})}) == 0.25);

  const Value joined = token({{"\":true", 0.7}, {"\":false", 0.3}});
  CHECK(confidence({reply_of({sure("{\"answer"), joined, sure("}")})}) == 0.7);

  const Value half = token({{" fal", 0.9}, {" tr", 0.1}});
  CHECK(confidence({reply_of({sure("{'answer':"), half, sure("se}")})}) == 0.1);

  const Value phrase =
      token({{R"(true,"explanation":""})", 0.6}, {R"(false,"explanation":")", 0.2}, {"t x", 0.2}});
  CHECK(confidence({reply_of({sure("{\"answer\":"), phrase})}) == 0.6 / 0.8);
}

TEST_CASE("a plain yes or no has its probability") {
  const Value yes =
      token({{" Yes", 0.5}, {" No", 0.2}, {" yes", 0.1}, {" Not", 0.1}, {" The", 0.1}});
  CHECK(confidence({reply_of({yes, sure(".")})}) == 0.6 / 0.8);

  const Value no = token({{"No", 0.9}, {"Yes", 0.1}});
  CHECK(confidence({reply_of({sure("<think>"), yes, sure("</think>"), sure("\n"), no})}) == 0.1);

  const Value bold = token({{"**", 0.5}, {"Yes", 0.3}, {"No", 0.2}});
  CHECK(confidence({reply_of({bold, no, sure("**")})}) == 0.3 + 0.5 * 0.1);
}

TEST_CASE("tokens may come in the tokenizer's own spelling, with the end token") {
  const auto [space, line, end] = GENERATE(
      table<std::string, std::string, std::string>(
          {{"Ġ", "Ċ", "<|im_end|>"}, {"▁", "<0x0A>", "</s>"}, {"▁", "\n", "<end_of_turn>"}}));
  const Value yes = token({{space + "yes", 0.7}, {space + "no", 0.3}});
  Record plain = reply_of({yes, sure("."), sure(line), sure(end)});
  plain.set("content", List{" yes.\n"});
  CHECK(confidence({plain}) == 0.7);

  const Value no = token({{space + "false", 0.8}, {space + "true", 0.2}});
  Record json = reply_of({sure("{"), sure(line + space), sure("\"answer\":"), no, sure("}")});
  json.set("content", List{"{\n \"answer\": false}"});
  CHECK(confidence({json}) == 0.2);
}

TEST_CASE("a choice that is spread over two tokens counts once") {
  const Value quote = token({{" \"", 0.5}, {" false", 0.2}, {" true", 0.3}});
  const Value word = token({{"true", 0.8}, {"false", 0.2}});
  CHECK(
      confidence({reply_of({sure("{\"answer\":"), quote, word, sure("\"}")})}) == 0.3 + 0.5 * 0.8);
}

TEST_CASE("only the answer's own token sets the confidence") {
  const Value decoy = token({{" true", 0.55}, {" false", 0.45}});
  const List tokens{
      sure(R"(<think>{"answer":)"),
      decoy,
      sure(R"(}</think>{"note": {"answer":)"),
      decoy,
      sure(R"(}, "explanation": "'answer':)"),
      decoy,
      sure(R"(", "answer":)"),
      token({{" true", 0.9}, {" false", 0.1}}),
      sure(R"(, "edit_prompt": ")"),
      decoy,
      sure("\"}")};
  Record reply = reply_of(tokens);
  CHECK(confidence({reply}) == 0.9);

  reply.set("content", List{R"({"answer": true})"});  // The service kept the reasoning apart.
  CHECK(confidence({reply}) == 0.9);
}

TEST_CASE("a tokenizer's spelling of other characters, and of its end token, does not matter") {
  const Value no = token({{"Ġfalse", 0.8}, {"Ġtrue", 0.2}});
  const auto [colon, end] = GENERATE(
      table<std::string, std::string>(
          {{"ï¼ļ", "<｜end▁of▁sentence｜>"},
           {"<0xEF><0xBC><0x9A>", "<turn|>"},
           {R"(bytes:\xef\xbc\x9a)", "[EOS]"}}));
  Record reply = reply_of({sure("{\"answer\""), sure(colon), no, sure("}"), sure(end)});
  reply.set("content", List{"{\"answer\"： false}"});
  CHECK(confidence({reply}) == 0.2);
}

TEST_CASE("the other answer may have all that the likeliest tokens leave open") {
  CHECK(confidence({reply_with({{" true", 0.6}})}) == 0.6);
  CHECK(confidence({reply_with({{" false", 0.9}, {" null", 0.01}})}) == 0.01 / 0.91);
}

TEST_CASE("probabilities that do not spell the answer leave the verdict with no confidence") {
  const List tokens = GENERATE(
      List{sure("token_id:7"), token({{"token_id:123", 0.6}, {"token_id:124", 0.4}})},
      List{sure(R"({"answer": false})")},
      List{sure(R"({"answer": true})")});
  const Record output =
      verified({Record{{"content", List{R"({"answer": true})"}}, {"logprobs", tokens}}});
  CHECK(output["verdict"].boolean());
  CHECK(output["confidence"].is_null());
}

TEST_CASE("a judge's expected score is the mean of its scale's digits") {
  Component judge("prompted/judge", "expected = true\ndimensions.quality = 'Rate 1 to 5.'");
  CHECK(output_of(judge.ask(red_cube()))["requests"].list().front()["want_logprobs"].boolean());
  const auto score = [&](const List& tokens) {
    return output_of(read_replies(judge, {reply_of(tokens)}))["scores"]["quality"].number();
  };
  const Value four = token({{" 4", 0.5}, {"5", 0.2}, {" 2", 0.1}, {" 7", 0.1}, {" -1", 0.1}});
  const auto mean = Catch::Approx((4 * 0.5 + 5 * 0.2 + 2 * 0.1) / 0.8);
  CHECK(score({sure(R"({"score":)"), four, sure("}")}) == mean);
  CHECK(
      score(
          {sure(R"({"reason": "has)"),
           token({{" 4", 0.6}, {" 3", 0.4}}),
           sure(R"( legs", "score":)"),
           four,
           sure("}")}) == mean);
  CHECK(score({sure("<think>3 or 4</think>"), sure("Score:"), four}) == mean);
  const Value runs_on = token({{R"(4,"why":)", 0.3}, {R"(2,"why":)", 0.1}, {"1,000", 0.6}});
  CHECK(score({sure(R"({"score":)"), runs_on, sure(R"("ok"})")}) == Catch::Approx(3.5));
  CHECK(read_replies(judge, {reply_of({sure(R"({"score": 4})")})}).status == RD_UNREADABLE);
  check_failure(read_replies(judge, {said("Score: 4")}), RD_FATAL, "no token probabilities");
  CHECK_THROWS_WITH(
      Component("prompted/judge", "expected = true\nscale = [1, 10]\ndimensions.q = 'Good?'"),
      ContainsSubstring("within 0 to 9"));
}

TEST_CASE("the majority decides and explains, and a tie is false") {
  const Value yes = said(R"({"answer": true, "explanation": "fine"})");
  const Value no = said(R"({"answer": false, "explanation": "blue", "edit_prompt": "Redden"})");
  CHECK(
      verified({no, yes, yes, yes}) ==
      Record{{"verdict", true}, {"confidence", 0.75}, {"explanation", "fine"}, {"edit", ""}});
  CHECK(
      verified({yes, no}) ==
      Record{{"verdict", false}, {"confidence", 0.5}, {"explanation", "blue"}, {"edit", "Redden"}});
}

TEST_CASE("votes with probabilities are averaged, and never contradict the verdict") {
  const Value likely = reply_with({{" true", 0.9}, {" false", 0.1}});
  const Value unlikely = reply_with({{" false", 0.7}, {" true", 0.3}});
  CHECK(confidence({likely, likely, unlikely}) == 0.7);

  const Record drawn_against_the_odds = verified({reply_with({{" false", 0.2}, {" true", 0.8}})});
  CHECK_FALSE(drawn_against_the_odds["verdict"].boolean());
  CHECK(drawn_against_the_odds["confidence"].number() == 0.5);
}

TEST_CASE("only the unreadable votes are named") {
  Component verifier("prompted/verifier", "votes = 3");
  const Result read = read_replies(verifier, {said("hm"), said(R"({"answer": true})"), said("")});
  CHECK(read.status == RD_UNREADABLE);
  CHECK(read.output["unreadable"] == Value(List{0, 2}));
}

TEST_CASE("the editor asks for pictures, with the trace when there is one") {
  Component editor("prompted/editor");
  const Value source = picture(0);
  const auto request = [&](const Record& input) {
    return output_of(editor.ask(input))["requests"].list().at(0);
  };
  const Value plain = request({{"instruction", "Draw a cube"}, {"trace", ""}});
  CHECK(plain["want_images"].boolean());
  CHECK(content_of(plain) == List{"Reply with a picture, made by this instruction: Draw a cube"});

  const List edit =
      content_of(request({{"instruction", "Redden"}, {"images", List{source}}, {"trace", "why"}}));
  CHECK(edit.at(0) == source);
  CHECK_THAT(edit.at(1).text(), ContainsSubstring("why") && ContainsSubstring("Redden"));
}

TEST_CASE("the editor gives the last picture, every frame, and the words") {
  Component editor("prompted/editor");
  const Value draft = picture(0);
  const Value last = picture(1);
  const Record reply{{"content", List{"Fir", "st", draft, "then", last}}};
  const Record expected{{"image", last}, {"frames", List{draft, last}}, {"text", "First\nthen"}};
  CHECK(output_of(read_replies(editor, {reply})) == expected);

  const Value written = output_of(editor.write({}, expected))["replies"];
  CHECK(output_of(read_replies(editor, written.list())) == expected);
  check_failure(editor.read({}, "I cannot draw that."), RD_UNREADABLE, "no picture");
}

}  // namespace
}  // namespace redraft::testing
