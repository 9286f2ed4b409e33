#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "vlm/support.hpp"

namespace redraft::testing {
namespace {

std::vector<Record> lessons() {
  const Record first = maze(1);
  return {
      demonstration(first, "a b U"),
      demonstration(first, "a b U"),
      demonstration(maze(2), "a c c b a D D U U"),
      demonstration(ask({"b"}), "")};
}

size_t charged() {
  return host_ledger().account("vlm/chat").bytes.now();
}

TEST_CASE("Demonstrations are learnt with their end token, and base weights stay") {
  Chat chat;
  const Numbers before = chat.logits(maze(1));
  chat.policy().begin(false);
  chat.learn(lessons(), 80);
  CHECK(chat.call_one(maze(1)).output["content"] == List{"a b U"});
  CHECK(chat.call_one(maze(2)).output["content"] == List{"a c c b a D D U U"});
  CHECK(chat.call_one(maze(2)).output["finish"] == "stop");
  CHECK(chat.logits(maze(1), RD_CALL_BASE_WEIGHTS) == before);
}

TEST_CASE("Training scores a rollout as it was sampled, before and after an update") {
  Chat chat(GENERATE(std::string(), lora()));
  chat.policy().begin(false);
  const Record input = maze(1);
  for (int version = 0; version < 3; ++version) {
    const Numbers logits = chat.logits(input);
    std::vector<Record> items;
    for (const Result& result : chat.roll_out(std::vector(8, input), "temperature = 0.6")) {
      CHECK(result.output["rollout"]["version"] == version);
      items.push_back({{"input", input}, {"rollout", result.output["rollout"]}});
    }
    const std::vector<Scored> scored = chat.train(items, -1, "temperature = 0.6");
    for (size_t i = 0; i < items.size(); ++i) {
      CHECK_THAT(scored[i].logp, Approx(numbers(items[i]["rollout"]["logp"])).margin(1e-5));
    }
    chat.policy().step(update);
    CHECK(chat.logits(input) != logits);
  }
}

TEST_CASE("Log-probabilities and gradient are the same however an update is split") {
  Chat whole;
  const std::vector<Scored> together = whole.train(lessons());
  Chat by_item;
  for (size_t i = 0; i < together.size(); ++i) {
    CHECK_THAT(by_item.train({lessons()[i]}).front().logp, Approx(together[i].logp).margin(1e-5));
  }
  Chat by_micro_batch("training_batch_tokens = 1");
  by_micro_batch.train(lessons());
  CHECK_THAT(by_item.gradient(), Approx(whole.gradient()).margin(1e-4));
  CHECK_THAT(by_micro_batch.gradient(), Approx(whole.gradient()).margin(1e-4));
}

/// Three turns of one conversation, each with a new picture.
std::vector<Record> turns() {
  std::vector<Record> items;
  List messages;
  for (const int64_t turn : {1, 2, 3}) {
    messages.push_back(maze(turn)["messages"].list().front());
    items.push_back(rollout_of({{"messages", messages}}, {1, turn, end_token}));
    const std::array<const char*, 3> replies{"a a", "a b", "a c"};
    messages.emplace_back(Record{{"role", "assistant"}, {"content", List{replies[turn - 1]}}});
  }
  return items;
}

TEST_CASE("The turns of a conversation share their start, with the gradient of separate passes") {
  const std::string options = GENERATE(std::string(), lora());
  Chat shared(options);
  const std::vector<Scored> together = shared.train(turns(), -1, "temperature = 1");
  Chat separate(options);
  for (size_t i = 0; i < together.size(); ++i) {
    const Scored alone = separate.train({turns()[i]}, -1, "temperature = 1").front();
    CHECK_THAT(alone.logp, Approx(together[i].logp).margin(1e-5));
  }
  CHECK_THAT(shared.gradient(), Approx(separate.gradient()).margin(1e-4));
}

TEST_CASE("A conversation's earlier turns add no activations to its last one's") {
  // A batch's activations are held while it is weighed.
  const auto held_for = [](const std::vector<Record>& items) {
    Chat chat;
    const size_t before = charged();
    std::vector<size_t> held;
    chat.policy().train(
        requests_for(items),
        chat.mode("temperature = 1").sampling,
        0,
        [&](size_t, const rd_steps& steps) {
          held.push_back(charged() - before);
          std::fill_n(steps.logp_weight, steps.count, 0.0F);
        });
    CHECK(held.front() == held.back());
    return static_cast<double>(held.back());
  };
  // Unshared, the three would hold twice as many tokens as the last.
  CHECK(held_for(turns()) < 1.25 * held_for({turns().back()}));
}

TEST_CASE("Two threads give one thread's gradient, and the same one every time") {
  const auto gradient = [](int threads) {
    Chat chat("", 0, threads);
    chat.train(lessons());
    return chat.gradient();
  };
  CHECK(gradient(2) == gradient(2));
  CHECK_THAT(gradient(2), Approx(gradient(1)).margin(1e-4));
}

TEST_CASE("KL is measured from the weights that begin kept") {
  Chat chat(GENERATE(std::string(), lora()));
  const std::vector items{lessons().front()};
  chat.policy().begin(false);
  CHECK_THROWS_WITH(chat.train(items, 0, "", RD_TRAIN_KL), ContainsSubstring("needs a reference"));
  chat.learn(items, 2);

  chat.policy().begin(true);
  const Scored kept = chat.train(items, 0, "", RD_TRAIN_KL).front();
  CHECK_THAT(kept.kl, Approx(Numbers(4, 0)).margin(1e-9));
  chat.learn(items, 2);
  const Scored moved = chat.train(items, 0, "", RD_TRAIN_KL).front();
  for (size_t i = 0; i < moved.kl.size(); ++i) {
    const double gap = kept.logp[i] - moved.logp[i];
    CHECK(std::abs(moved.kl[i] - (std::exp(gap) - gap - 1)) < 1e-5);
  }
}

TEST_CASE("Checking names what cannot be trained on, and computes nothing") {
  Chat chat("max_prompt_tokens = 8");
  const std::vector<Scored> checked = chat.train(
      {Record{{"input", ask({picture(1), picture(2)})}},
       demonstration(maze(1), "a z9"),
       rollout_of(maze(1), {image_token}),
       rollout_of(maze(1), {-1}),
       rollout_of(maze(1), List(35, 1)),
       Record{{"input", maze(1)}},
       demonstration(maze(1), "a")},
      -1,
      "",
      RD_TRAIN_CHECK_ONLY);
  const std::vector<std::string> reasons{"9 tokens", "z9", "token 7", "token -1", "41 tokens"};
  for (size_t i = 0; i < checked.size(); ++i) {
    CHECK(checked[i].result.status == (i < reasons.size() ? RD_BAD_INPUT : RD_OK));
    CHECK_THAT(checked[i].result.message, ContainsSubstring(i < reasons.size() ? reasons[i] : ""));
    CHECK(checked[i].logp.empty());
  }
  CHECK(chat.policy().step(update) == 0);
}

TEST_CASE("A gradient that is not finite never reaches the weights or the optimiser") {
  Chat chat;
  chat.train(lessons(), GENERATE(NAN, INFINITY));
  CHECK_FALSE(std::isfinite(chat.policy().step(update)));
  CHECK(chat.roll_out({maze(1)}).front().output["rollout"]["version"] == 0);

  Chat unharmed;
  chat.learn(lessons(), 2);
  unharmed.learn(lessons(), 2);
  CHECK(chat.logits(maze(1)) == unharmed.logits(maze(1)));
}

TEST_CASE("What the host writes to the gradients is what a step applies") {
  Chat chat;
  const Record gradients = chat.policy().gradients();
  auto* head = static_cast<float*>(gradients["lm_head.weight"].tensor().dlpack()->dl_tensor.data);
  head[0] = 3;
  head[1] = 4;
  CHECK(chat.policy().step(update) == 5);
  CHECK(chat.policy().step(update) == 0);
}

TEST_CASE("Training continues bit for bit after save and load") {
  const std::string options = GENERATE(std::string(), lora());
  const int steps_before = GENERATE(0, 3);
  const TemporaryFolder folder;
  Chat unbroken(options);
  unbroken.learn(lessons(), 1);
  unbroken.policy().begin(true);
  unbroken.learn(lessons(), steps_before, RD_TRAIN_KL);
  unbroken.policy().save(folder.path());

  Chat resumed(options);
  resumed.train(lessons());  // Leaves gradients for `load` to clear.
  resumed.policy().load(folder.path());
  unbroken.learn(lessons(), 3, RD_TRAIN_KL);
  resumed.learn(lessons(), 3, RD_TRAIN_KL);
  CHECK(resumed.logits(maze(1)) == unbroken.logits(maze(1)));
  CHECK(resumed.roll_out({maze(1)}).front().output == unbroken.roll_out({maze(1)}).front().output);
}

TEST_CASE("A saved folder that does not fit is refused, and changes nothing") {
  const TemporaryFolder folder;
  Chat saved(lora());
  saved.learn(lessons(), 1);
  saved.policy().save(folder.path());

  Chat other_rank("lora = { rank = 3, alpha = 4 }");
  CHECK_THROWS_WITH(other_rank.policy().load(folder.path()), ContainsSubstring("expected [3, "));
  CHECK_THROWS_WITH(Chat().policy().load(folder.path()), ContainsSubstring("is missing"));

  Chat chat(lora());
  std::filesystem::resize_file(folder.path() / "optimiser.safetensors", 300);
  CHECK_THROWS_WITH(chat.policy().load(folder.path()), ContainsSubstring("cut off"));
  folder.write("policy.json", R"({"format": 2, "version": 1})");
  CHECK_THROWS_WITH(chat.policy().load(folder.path()), ContainsSubstring("its format is 2"));
  CHECK(chat.logits(maze(1)) == Chat(lora()).logits(maze(1)));
}

TEST_CASE("Weights, gradients and optimiser state are charged to the model") {
  const size_t baseline = charged();
  {
    Chat chat;
    const size_t loaded = charged() - baseline;
    const size_t weights = chat.gradient().size() * sizeof(float);
    CHECK(loaded >= weights);
    chat.learn(lessons(), 1);
    CHECK(charged() - baseline >= 4 * weights);
    CHECK(charged() - baseline < 5 * weights);
  }
  CHECK(charged() == baseline);
}

TEST_CASE("Twenty failed loads leave the ledger where it was") {
  const size_t baseline = host_ledger().total().now();
  for (size_t attempt = 0; attempt < 20; ++attempt) {
    const TightBudget budget(attempt * 3000);
    CHECK_THROWS_WITH(Chat(), ContainsSubstring("memory"));
  }
  CHECK(host_ledger().total().now() == baseline);
}

TEST_CASE("What the tower's cache holds never decides how a batch is shrunk") {
  std::vector<Record> items;
  items.reserve(16);
  for (uint64_t seed = 0; seed < 16; ++seed) {
    items.push_back(demonstration(maze(seed), "a b c U"));
  }
  const size_t room = GENERATE(150'000, 200'000, 300'000, 450'000);
  const auto gradient = [&](uint64_t pictures_seen) {
    Chat chat(lora());
    chat.policy().gradients();
    const TightBudget budget(room);
    for (uint64_t seed = 0; seed < pictures_seen; ++seed) {
      REQUIRE(chat.call({maze(100 + seed)}, chat.mode("max_tokens = 1")).front().ok());
    }
    chat.train(items);
    return chat.gradient();
  };
  CHECK(gradient(200) == gradient(0));  // Each takes 512 bytes.
}

TEST_CASE("A micro-batch that runs out of memory, at any point, adds no gradient") {
  Chat chat;
  chat.policy().gradients();
  int failures = 0;
  for (size_t room = 0;; room += 2000) {
    const TightBudget budget(room);
    try {
      chat.train({lessons().front()});  // A larger batch would be halved.
      break;
    } catch (const rd::Error& error) {
      REQUIRE_THAT(error.what(), ContainsSubstring("memory budget"));
      REQUIRE(++failures < 1000);
    }
  }
  Chat roomy;
  roomy.train({lessons().front()});
  CHECK(failures > 10);
  CHECK(chat.gradient() == roomy.gradient());
}

}  // namespace
}  // namespace redraft::testing
