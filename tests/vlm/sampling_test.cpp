#include <catch2/generators/catch_generators.hpp>
#include <cmath>
#include <numeric>
#include <set>

#include "vlm/support.hpp"

namespace redraft::testing {
namespace {

/// Softmax over the tokens that a reply may hold.
Numbers probabilities(Numbers logits, double temperature) {
  logits.resize(image_token);
  for (double& logit : logits) {
    logit = std::exp(logit / temperature);
  }
  const double total = std::accumulate(logits.begin(), logits.end(), 0.0);
  for (double& share : logits) {
    share /= total;
  }
  return logits;
}

Numbers first_token_shares(Chat& chat, const std::string& sampling) {
  const std::vector<Record> inputs(4000, maze(1));
  Numbers shares(image_token);
  for (const Result& result : chat.call(inputs, chat.mode(sampling + "\nmax_tokens = 1"))) {
    const std::vector<std::string> replies{"solve", "a", "b", "c", "U", "D", ""};
    const auto reply = std::ranges::find(replies, result.output["content"].list()[0].text());
    shares.at(reply - replies.begin()) += 1.0 / static_cast<double>(inputs.size());
  }
  return shares;
}

TEST_CASE("A prompt from scratch is its content and an end token") {
  Chat chat;
  const Record input = ask({"a\n b", "c", picture(0, 31, 5), "solve"});
  const Result result = chat.call({input}, chat.mode("details = true")).front();
  CHECK(numbers(result.output["details"]["prompt_tokens"]) == Numbers{1, 2, 3, 7, 7, 7, 7, 0, 6});
  CHECK(result.output["usage"]["input_tokens"] == 9);
}

TEST_CASE("Tokens are drawn from the softmax at the temperature") {
  Chat chat;
  const Numbers expected = probabilities(chat.logits(maze(1)), 0.6);
  CHECK_THAT(first_token_shares(chat, "temperature = 0.6"), Approx(expected).margin(0.03));
}

TEST_CASE("top_p keeps the fewest tokens that reach it") {
  Chat chat;
  Numbers expected = probabilities(chat.logits(maze(1)), 1);
  Numbers sorted = expected;
  std::ranges::sort(sorted, std::greater());
  for (double& share : expected) {
    share = share >= sorted[1] ? share / (sorted[0] + sorted[1]) : 0;
  }
  const std::string top_p = std::to_string(sorted[0] + sorted[1] / 2);
  const Numbers shares = first_token_shares(chat, "temperature = 1\ntop_p = " + top_p);
  CHECK_THAT(shares, Approx(expected).margin(0.03));
  CHECK(std::ranges::count(shares, 0.0) == 5);
}

TEST_CASE("Rollouts that training could not score are refused") {
  Chat chat;
  const std::string key = GENERATE("temperature", "top_p");
  const std::string sampling = key + (key == "top_p" ? " = 0.8" : " = 0");
  const Result sampled = chat.roll_out({maze(1)}, sampling).front();
  CHECK(sampled.status == RD_FATAL);
  CHECK_THAT(sampled.message, ContainsSubstring(key));
  CHECK_THROWS_WITH(chat.train({rollout_of(maze(1), {1})}, 1, sampling), ContainsSubstring(key));
  CHECK(chat.train({demonstration(maze(1), "a")}, 1, sampling).front().result.ok());
}

TEST_CASE("A reply depends on its seed, and not on its batch mates") {
  const Record text = ask({"solve"});
  const Record longer = ask({"solve a b c U D"});
  const std::vector inputs{maze(1), maze(1), maze(1), text, text, longer, maze(2), text, maze(2)};
  const std::vector<Result> batched = Chat().roll_out(inputs);
  const std::vector<Result> solo = Chat("sampling_batch = 1").roll_out(inputs);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const rd::Value& rollout = solo[i].output["rollout"];
    CHECK(batched[i].output["rollout"]["tokens"] == rollout["tokens"]);
    CHECK_THAT(
        numbers(batched[i].output["rollout"]["logp"]),
        Approx(numbers(rollout["logp"])).margin(1e-5));
  }
  CHECK(batched[0].output != batched[1].output);
}

TEST_CASE("Rows that share, part, wait and replace each other write what each would alone") {
  std::vector<Record> inputs;
  for (int group = 0; group < 12; ++group) {
    const Record input = group % 3 == 0 ? ask({"solve a b c U D"}) : maze(group);
    inputs.insert(inputs.end(), 1 + group * 5 % 9, input);
  }
  const std::string sampling =
      "max_tokens = 14\ntemperature = 0.3";  // So that replies share starts.
  const std::vector<Result> solo = Chat("sampling_batch = 1").roll_out(inputs, sampling);

  // The cache gets half of what training would leave, at 512 bytes a token.
  const size_t training = 20 * Chat().gradient().size();
  const size_t slots = GENERATE(1, 45, 130, 5000);
  const std::string options = GENERATE("", "sampling_batch = 5", "sampling_batch_tokens = 1");
  Chat chat(options, 0, 1, training + size_t{2} * 512 * slots);
  const std::vector<Result> batched = chat.roll_out(inputs, sampling);
  std::set<size_t> lengths;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const rd::Value& rollout = solo[i].output["rollout"];
    REQUIRE(batched[i].output["rollout"]["tokens"] == rollout["tokens"]);
    REQUIRE_THAT(
        numbers(batched[i].output["rollout"]["logp"]),
        Approx(numbers(rollout["logp"])).margin(2e-5));
    lengths.insert(rollout["tokens"].list().size());
  }
  CHECK(lengths.size() > 3);
}

TEST_CASE("When memory runs out the plugin shrinks its own batch, for that call alone") {
  const std::vector<Record> inputs(64, maze(1));
  Chat chat;
  const CallMode how = chat.mode("max_tokens = 30\ntemperature = 1", RD_CALL_ROLLOUTS);
  const auto serve = [&] {
    return chat.instance().serve(chat.instance().call_function(), requests_for(inputs), how);
  };
  const std::vector<Result> roomy = serve();
  {
    const TightBudget budget(150'000);  // The cache for all rows takes about 1 MB.
    CHECK(chat.call(inputs, how).front().status == RD_OUT_OF_MEMORY);
    const std::vector<Result> tight = serve();
    for (size_t i = 0; i < inputs.size(); ++i) {
      CHECK(tight[i].output["rollout"]["tokens"] == roomy[i].output["rollout"]["tokens"]);
    }
  }
  size_t at_once = 0;
  chat.instance().serve(Work::calling, requests_for(inputs), [&](auto some, uint32_t /*flags*/) {
    at_once = some.size();
    return chat.instance().call(some, how);
  });
  CHECK(at_once == inputs.size());
}

TEST_CASE("Starting weights follow the seed") {
  CHECK(Chat("", 1).logits(maze(1)) == Chat("", 1).logits(maze(1)));
  CHECK(Chat("", 1).logits(maze(1)) != Chat("", 2).logits(maze(1)));
}

TEST_CASE("A reply that is cut off, by max_tokens or by the context, keeps its rollout") {
  Chat chat;
  const List nine_pictures(9, picture(0));
  const auto [input, sampling] =
      GENERATE_COPY(std::pair{maze(1), "max_tokens = 3"}, std::pair{ask(nine_pictures), ""});
  int cut_off = 0;
  for (const Result& result : chat.roll_out(std::vector(40, input), sampling)) {
    REQUIRE(result.ok());
    const List& tokens = result.output["rollout"]["tokens"].list();
    const bool ended = tokens.back() == end_token;
    CHECK(result.output["finish"] == (ended ? "stop" : "length"));
    CHECK((ended ? tokens.size() <= 3 : tokens.size() == 3));
    CHECK(std::ranges::count(tokens, image_token) == 0);
    cut_off += ended ? 0 : 1;
  }
  CHECK(cut_off > 0);
}

TEST_CASE("With fixed_length, an end token ends nothing and has no text") {
  Chat chat;
  int64_t early_ends = 0;
  const std::string sampling = "max_tokens = 9\nfixed_length = true";
  for (const Result& result : chat.roll_out(std::vector(10, maze(1)), sampling)) {
    const List& tokens = result.output["rollout"]["tokens"].list();
    const int64_t ends = std::ranges::count(tokens, end_token);
    CHECK(tokens.size() == 9);
    CHECK(result.output["finish"] == "stop");
    CHECK(std::ranges::count(result.output["content"].list()[0].text(), ' ') == 8 - ends);
    early_ends += std::count(tokens.begin(), tokens.end() - 1, end_token);
  }
  CHECK(early_ends > 0);
}

TEST_CASE("A bad item fails alone, and an image is never cut to fit") {
  Chat chat("max_prompt_tokens = 8");
  const std::vector<Result> results = chat.call(
      {ask({"solve z9"}),
       ask({picture(1), picture(2)}),
       ask({"<image>"}),
       Record{{"messages", List{}}},
       Record{{"messages", List{Record{{"role", "robot"}, {"content", List{"a"}}}}}},
       maze(1)});
  const std::vector<std::string> reasons{
      "\"z9\"", "9 tokens (8 for images)", "\"<image>\"", "no messages", "needs a role"};
  for (size_t i = 0; i < reasons.size(); ++i) {
    CHECK(results[i].status == RD_BAD_INPUT);
    CHECK_THAT(results[i].message, ContainsSubstring(reasons[i]));
  }
  CHECK(results.back().ok());
}

TEST_CASE("The longest word that ends at a blank or at punctuation is the next token") {
  Component chat("vlm/chat", R"(
[config]
vocabulary = ['{"a":', '{', '"', "a", "ab", "b", ":", '"}', "a-b", "-", "b a"]
text = { layers = 1, width = 8, heads = 1, feed_forward = 8 })");
  const auto read = [&](const std::string& text) {
    return chat.call({ask({text})}, chat.mode("details = true\nmax_tokens = 1")).front();
  };
  const auto tokens = [&](const std::string& text) {
    Numbers all = numbers(read(text).output["details"]["prompt_tokens"]);
    all.pop_back();  // The end of the message.
    return all;
  };
  CHECK(tokens(R"({"a":"ab b"})") == Numbers{0, 2, 4, 5, 7});
  CHECK(tokens(R"({"b":a)") == Numbers{1, 2, 5, 2, 6, 3});
  CHECK(tokens("b a b ab") == Numbers{10, 5, 4});
  CHECK(tokens("a-b b-a a-ab") == Numbers{8, 5, 9, 3, 3, 9, 4});
  CHECK_THAT(read(R"({"a":"ba"})").message, ContainsSubstring(R"(the word "ba" is not)"));
  CHECK_THAT(read("a, b").message, ContainsSubstring(R"(the word "," is not)"));
}

TEST_CASE("A model without a tower refuses pictures") {
  Component chat("vlm/chat", tiny().substr(0, tiny().find("vision")));
  CHECK(chat.call_one(ask({"solve"})).ok());
  CHECK_THAT(chat.call_one(maze(1)).message, ContainsSubstring("reads only text"));
}

TEST_CASE("Cached features equal fresh ones bit for bit") {
  Chat cached(lora());
  cached.call({maze(1), maze(2), maze(3), ask({picture(4, 4, 16), "solve"})});
  Chat uncached(lora() + "feature_cache_mib = 0");
  CHECK(cached.logits(maze(2)) == uncached.logits(maze(2)));

  INFO("the same bytes in another shape are another picture");
  CHECK(cached.logits(maze(4)) == uncached.logits(maze(4)));
}

TEST_CASE("Bad options are named") {
  const auto changed = [](const std::string& from, const std::string& to) {
    return tiny().replace(tiny().find(from), from.size(), to);
  };
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "set either `checkpoint`"},
      {"checkpoint = 'a/b'" + tiny(), "set either `checkpoint`"},
      {"lora = { rank = 1, alpha = 1, targets = ['qproj'] }" + tiny(),
       "no layer is called 'qproj'"},
      {"lora = { rank = 1, alpha = 0 }" + tiny(), "would do nothing"},
      {"quantize = 'int8'" + tiny(), "widths are multiples of 32"},
      {"tile_size = 3" + tiny(), "a tile's side is 3"},
      {changed("\"b\"", "\"a\""), "\"a\" is in the vocabulary twice"},
      {changed("\"b\"", "\"b \""), "has a blank at an end"},
      {changed("\"b\"", "\"\""), "is empty"},
      {changed("width = 32", "width = 33"), "the text width is 33"},
      {changed("width = 32", "width = 24"), "the width of a text head is 12"},
      {changed("width = 16", "width = 15"), "the vision width is 15"}};
  for (const auto& [options, reason] : cases) {
    CHECK_THROWS_WITH(Component("vlm/chat", options), ContainsSubstring(reason));
  }
}

}  // namespace
}  // namespace redraft::testing
