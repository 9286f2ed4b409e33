#include "plugins/prompted_support.hpp"

namespace redraft::testing {
namespace {

constexpr const char* quality = "dimensions = { quality = 'Is it sharp?' }\n";
constexpr const char* image_and_trace = R"(
variables = ["rationale"]
dimensions.image = "Is it right?"
dimensions.trace = { rubric = "Is it sound?", sees = ["prompt", "trace", "rationale"], scale = [0.0, 1.0] }
)";

Record work() {
  return {{"prompt", "a red cube"}, {"output", picture(0)}};
}

List requests(const std::string& options, const Record& input) {
  return output_of(Component("prompted/judge", options).ask(input))["requests"].list();
}

std::string words_of(const Value& request) {
  return content_of(request).back().text();
}

TEST_CASE("the judge asks once for each dimension, and shows each what it sees") {
  Record input = work();
  input.set("trace", "cubes have six faces");
  input.set("rationale", "red is a colour");
  const List asked = requests(image_and_trace, input);
  REQUIRE(asked.size() == 2);
  CHECK(content_of(asked[0]).front() == input["output"]);
  CHECK(content_of(asked[1]).size() == 1);
  for (const Value& request : asked) {
    CHECK_THAT(
        words_of(request),
        ContainsSubstring("a red cube") && ContainsSubstring("cubes have six faces") &&
            ContainsSubstring("<rationale>\nred is a colour\n</rationale>"));
  }
  CHECK_THAT(
      words_of(asked[0]),
      ContainsSubstring("Is it right?") && ContainsSubstring("a whole number from 1 to 5") &&
          !ContainsSubstring("Is it sound?"));
  CHECK_THAT(
      words_of(asked[1]),
      ContainsSubstring("a number from 0 to 1") && !ContainsSubstring("Picture"));
  CHECK(
      asked[0]["reply_schema"].text() ==
      R"({"type":"object","properties":{"score":{"type":"integer","minimum":1,"maximum":5},)"
      R"("reason":{"type":"string"}},"required":["score","reason"],"additionalProperties":false})");
  CHECK_THAT(asked[1]["reply_schema"].text(), ContainsSubstring(R"("number","minimum":0,)"));
}

TEST_CASE("a dimension is shown nothing that it does not see") {
  Record input = work();
  input.set("trace", "cubes have six faces");
  const Value asked = requests("dimensions.q = { rubric = 'r', sees = ['output'] }", input).at(0);
  CHECK_THAT(words_of(asked), !ContainsSubstring("cube"));
}

TEST_CASE("the judge's prompt says which picture is which") {
  const List all{picture(0), picture(1), picture(2), picture(3), picture(4)};
  const Record input{
      {"output", all[4]},
      {"mask", all[3]},
      {"references", List{all[2]}},
      {"prompt", "p"},
      {"images", List{all[0], all[1]}}};
  List content = content_of(requests(quality + std::string("variables = ['mask']"), input).at(0));
  CHECK_THAT(
      content.back().text(),
      ContainsSubstring(
          "Picture 2 is an input that came with the request.\n"
          "Picture 3 is a reference that shows a right result.\n"
          "Picture 4 is from \"mask\".\n"
          "Picture 5 is the model's output.\n\nThe request"));
  content.pop_back();
  CHECK(content == all);
}

TEST_CASE("a rubric is plain text, inline or in a file as any editor saves it") {
  const TemporaryFolder folder;
  const auto in_file = [&](std::string_view content) {
    return "dimensions.q.file = '" + folder.write("rubric.md", content).string() + "'";
  };
  const std::string rubric = "\n\n{{ prompt }}\n{% if\n\n";
  for (const std::string& options :
       {std::string(R"(dimensions.q = "{{ prompt }}\n{% if")"),
        in_file("\xEF\xBB\xBF{{ prompt }}\r\n{% if\r\n")}) {
    CHECK_THAT(words_of(requests(options, work()).at(0)), ContainsSubstring(rubric));
  }
  CHECK_THAT(words_of(requests(in_file("a\rb"), work()).at(0)), ContainsSubstring("a\nb"));
  CHECK_THROWS_WITH(requests(in_file({"a\0b\0", 4}), work()), ContainsSubstring("as UTF-8"));
}

TEST_CASE("a template replaces the whole prompt, of the judge or of one dimension") {
  const List asked = requests(
      "template = '{{ dimension }} {{ rubric }} {{ lowest }}-{{ highest }}'\n"
      "dimensions = { a = 'r', b.template = 'Rate {{ prompt }}' }",
      work());
  CHECK(words_of(asked.at(0)) == "a r 1-5");
  CHECK(words_of(asked.at(1)) == "Rate a red cube");
}

TEST_CASE("a judge's bad options are refused at their line") {
  const auto [options, words] = GENERATE(
      table<std::string, std::string>(
          {{"dimensions = {}", "at least one key"},
           {"dimensions = ['q']", "must be a table"},
           {"dimensions.q = 3", "must be text"},
           {"dimensions.q = ' '", "the rubric is empty"},
           {"dimensions.'a.b' = 'r'", "no '.'"},
           {"dimensions.q.rubrik = 'r'", "did you mean 'rubric'?"},
           {"dimensions.q.scale = [0, 1]", "exactly one of the keys rubric, file"},
           {"dimensions.q = { rubric = 'r', template = 't' }", "exactly one"},
           {"dimensions.q.file = 'absent.md'", "does not exist"},
           {"dimensions.q.template = '{{ promt }}'", "did you mean 'prompt'?"},
           {"dimensions.q = { rubric = 'r', sees = ['trac'] }", "did you mean 'trace'?"},
           {"dimensions.q = { rubric = 'r', sees = [] }", "'sees' is empty"},
           {"dimensions.q = { rubric = 'r', scale = [5, 1] }", "the lowest score and then"},
           {"scale = 5\ndimensions.q = 'r'", "the lowest score and then"},
           {"scale = [0, inf]\ndimensions.q = 'r'", "scale"},
           {"variables = ['rubric']\ndimensions.q = 'r'", "list another name"}}));
  CHECK_THROWS_WITH(
      Component("prompted/judge", options),
      ContainsSubstring(words) && ContainsSubstring("options.toml:2:"));
}

TEST_CASE("the manifest alone tells a judge's scores, inputs and files") {
  Component judge("prompted/judge", image_and_trace);
  const Choice& choice = judge.instance().choice();
  const std::vector<Option>& options = choice.component->options;
  const std::vector<std::string> names{"image", "trace"};
  CHECK(output_fields(options, choice.options, "scores") == names);
  CHECK(output_fields(options, choice.options, "reply").empty());
  CHECK(added_inputs(options, choice.options) == std::vector<std::string>{"rationale"});

  const auto keys =
      keys_of(*find_named(options, "dimensions"), choice.options["dimensions"].record());
  CHECK(names_of(keys) == names);
  CHECK(find_named(keys.at(0).options, "file")->is_path());
}

TEST_CASE("the judge does not score without an input that was meant for it") {
  const auto ask = [](const std::string& options, const Record& input = work()) {
    return Component("prompted/judge", options).ask(input);
  };
  const std::string sees = "dimensions.q.rubric = 'r'\ndimensions.q.sees = ";
  check_failure(ask(sees + "['trace']"), RD_BAD_INPUT, "sees 'trace', but this item has none");
  CHECK(ask(sees + "['images', 'references?', 'output']").ok());
  check_failure(ask(image_and_trace), RD_FATAL, "lists 'rationale'");
  check_failure(ask(quality, {{"prompt", "p"}, {"hint", "h"}}), RD_FATAL, "binds 'hint'");
}

TEST_CASE("the judge reads a score as a careful person would") {
  Component judge("prompted/judge", quality);
  const std::vector<std::string> replies{
      R"({"score": 4, "reason": "Score: 2 is too low, and 1/5 is absurd"})",
      "```json\n{\n  \"Score\": 4.0,\n}\n```",
      R"({"score": "4"})",
      R"({"score": " 4/5 "})",
      R"({"score": 4/5, "reason": "fine"})",
      R"({score: 4, reason: "fine"})",
      R"({{'score': 4}})",
      R"({“score”: 4, “reason”: “fine”})",
      R"({"reason": "a "red" cube", "score": 4})",
      R"({"quality_score": 4, "reasoning": "fine"})",
      R"({"quality": {"score": 4}})",
      R"({"scores": {"quality": 4}})",
      R"({"score": 4, "quality": "high", "out_of": 5})",
      R"(<think>{"score": 2}? Score: 3</think>{"score": 4})",
      R"(<thinking>Score: 3</thinking>4)",
      R"(Score: 1</think> Score: 4)",
      R"(As {"score": <a whole number from 1 to 5>, "reason": "<why>"}: {"score": 4})",
      "There are 3 cubes, and 2/3 of them are red.\n{\"score\": 4}\nThat is all.",
      "Colour score: 3\n{\"score\": 4}",
      "4",
      " 4.\n",
      "\"4\"",
      "**4**",
      "```\n4\n```",
      "4/5",
      "4 out of 5",
      "4/5 - sharp, with 2 flaws",
      "Sharp enough. 4/5",
      "4\n\nIt has 2 flaws.",
      "It has 2 flaws.\n\n4",
      "Rating: [[4]]",
      "So it is $\\boxed{4}$.",
      "<score>4</score>",
      "Score: 4",
      "score=4",
      "Score - 4",
      "Score 4/5",
      "**Score:** 4/5\r\n**Reason:** 2 flaws",
      "- **Score**: **4** (good)",
      "### Score\n\n4\n\n### Reason\n1. Sharp",
      "Score (1-5): 4",
      "Score: 4. 2 of the edges are soft.",
      "Score: 4 because 1 edge is soft",
      "Quality: 4",
      "The quality score is 4.",
      "Visual sharpness score: 4",
      "The score is 4 out of 5.",
      "Here is my score: 4",
      "Colour\nScore: 3\nShape\nScore: 5\n\nFinal Score: **4**",
      "On a scale of 1 to 5, I would give it a 4.",
      "I'd rate this image 4/5 because of 1 flaw.",
      "If it were sharp I would give it a 5. I give it a score of 4.",
      "It deserves a score of 4.",
      "评分：4分"};
  for (const std::string& reply : replies) {
    const Result read = judge.read({}, reply);
    CAPTURE(reply, read.message);
    CHECK(read.output["scores"]["quality"] == Value(4.0));
  }
}

TEST_CASE("the judge never guesses or clamps") {
  Component judge("prompted/judge", quality);
  const std::vector<std::string> replies{
      "",
      "I cannot rate this.",
      "There are 4 cubes.",
      "4 cubes are visible.",
      "4/5 of the cubes are red.",
      "4 out of 5 objects are there.",
      "1. The cube is red.\n2. It is sharp.",
      "Score:\n1. The cube is red.",
      "Number of cubes:\n4",
      "Colour: 4/5",
      "Quality: 2 edges are soft.",
      "Maximum score: 5",
      "Score: N/A\nSharpness score: 5",
      "Score: 5 would need a cat. There is none.",
      R"(The board in the picture reads "Score: 3". I cannot rate it.)",
      R"(I cannot see it. Please reply like {"score": 4, "reason": "..."})",
      R"({"criteria": [{"name": "colour", "score": 5}], "overall": 2})",
      "A score of 5 needs more.",
      "It does not deserve a score of 5.",
      "I would not give it a 5.",
      "I would give it a 5 if it were red.",
      "I'd give it a 3, but on reflection 4.",
      "I give 2 reasons below.",
      "0",
      "6",
      "-4",
      "4/10",
      "Score: 4 out of 10",
      "Score: 4 (out of 10)",
      "Score (1-10): 4",
      "On a scale of 1 to 10, I give it a 4.",
      "Score: 3-4",
      "Score: 3 or 4",
      "Score: 3, maybe 4",
      "Score: 3 -> 4",
      "Score: 4,5",
      "Score: 4%",
      "Score: 3\nScore: 4",
      "Final score: 3\nScore: 4",
      "Colour score: 3, shape score: 4",
      "Score: " + std::string(400, '4'),
      R"({"score": 5.5})",
      R"({"score": NaN})",
      R"({"score": Infinity})",
      R"({"score": 1e999})",
      R"({"score": null})",
      R"({"score": true})",
      R"({"score": [4]})",
      R"({"score": "high"})",
      R"({"score": "3 or 4"})",
      R"({"score": 1-5})",
      R"({"score": 4, "out_of": 10})",
      R"({"score": 4, "score": 2})",
      R"({"score": 4, "final_score": 2})",
      R"({"score": 4} or rather {"score": 2})",
      R"({"score": 4} Actually, score: 2)",
      R"({"score": 4} {"score": 2, "reason": "a "red" cube"})",
      R"(<think>{"score": 4})",
      R"(<think>Score: 4</think>I cannot tell.)",
      words_of(requests(quality, work()).at(0)),
      std::string(100'000, '*'),
      std::string(100'000, '\n') + "score",
      "{\"score\": " + std::string(100'000, '[')};
  for (const std::string& reply : replies) {
    CAPTURE(reply.substr(0, 100));
    CHECK(judge.read({}, reply).status == RD_UNREADABLE);
  }
}

TEST_CASE("each reply is read on its own scale, and only those at fault are named") {
  Component judge("prompted/judge", image_and_trace);
  const Record expected{
      {"scores", Record{{"image", 3.5}, {"trace", 0.25}}},
      {"reasons", Record{{"image", "soft"}, {"trace", "Weak.\nScore: .25"}}}};
  const Value first = said(R"({"score": 3.5, "reason": "soft"})");
  CHECK(output_of(read_replies(judge, {first, said("Weak.\nScore: .25")})) == expected);

  const Result read = read_replies(judge, {first, first});
  check_failure(read, RD_UNREADABLE, "for 'trace', the score 3.5 is not from 0 to 1");
  CHECK(read.output["unreadable"] == Value(List{1}));
}

TEST_CASE("the judge reads back what it writes, and writes nothing off its scale") {
  Component judge("prompted/judge", quality);
  const auto target = [](const Value& score, const std::string& reason) {
    return Record{{"scores", Record{{"quality", score}}}, {"reasons", Record{{"quality", reason}}}};
  };
  CHECK(
      output_of(judge.write({}, target(4.0, "ok")))["replies"] ==
      Value(List{said(R"({"score":4,"reason":"ok"})")}));
  check_failure(judge.write({}, target(6, "")), RD_BAD_INPUT, "'scores.quality'");
  check_failure(judge.write({}, {}), RD_BAD_INPUT, "'scores.quality'");
  CHECK_PROPERTY([&] {
    const Record wanted = target(*rc::gen::inRange(10, 51) / 10.0, tricky_text() + "\nScore: 1");
    const Value replies = judge.write({}, wanted).output["replies"];
    RC_ASSERT(read_replies(judge, replies.list()).output == wanted);
  });
}

TEST_CASE("a stated number is read exactly when it is on the scale") {
  Component judge("prompted/judge", quality + std::string("scale = [-3, 10]"));
  CHECK_PROPERTY([&] {
    const int quarters = *rc::gen::resize(100, rc::gen::inRange(-30, 60));
    const auto [before, after] = *rc::gen::element<std::pair<std::string, std::string>>(
        std::pair("{\"score\": ", "}"), std::pair("Score: ", "/10"), std::pair("", ""));
    const Result read = judge.read({}, before + std::to_string(quarters / 4.0) + after);
    RC_ASSERT(read.status == (quarters >= -12 && quarters <= 40 ? RD_OK : RD_UNREADABLE));
    RC_ASSERT(read.output["scores"]["quality"] == (read.ok() ? Value(quarters / 4.0) : Value()));
  });
}

TEST_CASE("any reply gives a score on the scale or is unreadable") {
  Component judge("prompted/judge", quality);
  CHECK_PROPERTY([&](const std::string& bytes, int number) {
    const Result read = judge.read(
        {}, tricky_text() + "score:" + std::to_string(number % 9) + bytes + tricky_text());
    RC_ASSERT(read.ok() || read.status == RD_UNREADABLE);
    if (read.ok()) {
      const double score = read.output["scores"]["quality"].number();
      RC_ASSERT(score >= 1 && score <= 5);
    }
  });
}

}  // namespace
}  // namespace redraft::testing
