#include <catch2/generators/catch_generators.hpp>

#include "vlm/support.hpp"

namespace redraft::testing {
namespace {

size_t held_by_chats() {
  return host_ledger().account("vlm/chat").bytes.now();
}

void park_every_model() {
  REQUIRE(manager_of(RD_DEVICE_CPU).park_all_but(nullptr));
  REQUIRE(held_by_chats() == 0);
}

/// Trains with a reference, and calls `between` wherever the host could park the model.
Numbers life_story(const std::string& options, const std::function<void()>& between) {
  const std::vector<Record> lessons{demonstration(maze(1), "a b"), demonstration(maze(2), "c U D")};
  Chat chat(options);
  Numbers seen;
  const auto look = [&](uint32_t flags) {
    between();
    std::ranges::copy(chat.logits(maze(3), flags), std::back_inserter(seen));
    between();
  };
  look(0);
  chat.policy().begin(true);
  for (int step = 0; step < 3; ++step) {
    look(0);
    std::ranges::copy(chat.train(lessons, -1, "", RD_TRAIN_KL)[0].kl, std::back_inserter(seen));
    look(RD_CALL_BASE_WEIGHTS);
    chat.policy().step(update);
  }
  look(0);
  return seen;
}

TEST_CASE("Parking frees all of a model's memory, and changes no result") {
  const std::string options = GENERATE(lora(), "", lora() + "dtype = 'bf16'", "dtype = 'bf16'");
  CAPTURE(options);
  CHECK(life_story(options, park_every_model) == life_story(options, [] {}));
  CHECK(held_by_chats() == 0);
}

TEST_CASE("A restore that runs out of memory leaves the model parked and whole") {
  Chat chat(lora());
  chat.learn({demonstration(maze(1), "a b")}, 1);
  const Numbers before = chat.logits(maze(3));
  const size_t needed = held_by_chats();
  park_every_model();
  for (size_t tenths = 0; tenths < 9; ++tenths) {
    const TightBudget budget(needed * tenths / 10);
    CHECK(chat.call_one(maze(3)).status == RD_OUT_OF_MEMORY);
    CHECK(held_by_chats() == 0);
  }
  CHECK(chat.logits(maze(3)) == before);
}

TEST_CASE("A quantised model comes back from parking as it was") {
  std::string options = "quantize = 'int4'\n" + lora() + tiny();
  options.replace(options.find("48"), 2, "64");
  Trainable chat("vlm/chat", options);
  chat.learn({demonstration(maze(1), "a b")}, 1);
  const Record before = chat.roll_out({maze(1)}).front().output;
  park_every_model();
  CHECK(held_by_chats() == 0);
  CHECK(chat.roll_out({maze(1)}).front().output == before);
}

TEST_CASE("As a last resort, a model drops its own copy of the base weights") {
  Chat chat;
  chat.learn({demonstration(maze(1), "a b")}, 1);
  const Numbers expected = chat.logits(ask({"a"}));
  chat.logits(ask({"a"}), RD_CALL_BASE_WEIGHTS);
  const TightBudget budget(0);
  const std::vector<Result> results = chat.instance().serve(
      chat.instance().call_function(),
      requests_for({ask({"a"})}),
      chat.mode("details = true\nmax_tokens = 1"));
  CHECK(numbers(results.front().output["details"]["logits"]) == expected);
}

TEST_CASE("A batch that is halved for lack of memory gives the whole batch's gradient") {
  std::vector<Record> lessons;
  lessons.reserve(32);
  for (uint64_t seed = 0; seed < 32; ++seed) {
    lessons.push_back(demonstration(maze(seed), seed % 2 == 0 ? "a b" : "c U D"));
  }
  const auto gradient_in_one_batch = [&] {
    Chat roomy;
    roomy.train(lessons);
    return roomy.gradient();
  };
  const Numbers whole = gradient_in_one_batch();
  Chat tight;
  tight.policy().gradients();
  const TightBudget budget(200'000);
  for (const Scored& scored : tight.train(lessons)) {
    CHECK(scored.result.ok());
  }
  CHECK(tight.gradient() != whole);  // It was split, which the rounding shows.
  CHECK_THAT(tight.gradient(), Approx(whole).margin(1e-4));
}

}  // namespace
}  // namespace redraft::testing
