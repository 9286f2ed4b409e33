#include <fmt/format.h>

#include <catch2/matchers/catch_matchers_floating_point.hpp>
#include <set>

#include "host/weights.hpp"
#include "plugins/checks.hpp"
#include "schedule.hpp"
#include "support/trainable.hpp"

namespace redraft::testing {
namespace {

using Catch::Matchers::WithinAbs;
using Catch::Matchers::WithinRel;

class Editor : public Trainable {
 public:
  explicit Editor(const std::string& options = "")
      : Trainable(
            "flow/editor",
            options +
                "\nconfig = { patch_size = 4, width = 32, heads = 2, feed_forward = 32, "
                "encoder_layers = 1, max_words = 4 }") {}
};

Record edit(const rd::Image& source, const std::string& instruction = "change it") {
  return {{"instruction", instruction}, {"images", List{source}}};
}

Record lesson(const Record& input, const rd::Image& target) {
  return {{"input", input}, {"target", Record{{"image", target}}}};
}

rd::Image plain(const rd::Bytes& colour, uint32_t side = 8) {
  rd::Bytes pixels;
  for (uint32_t pixel = 0; pixel < side * side; ++pixel) {
    pixels.insert(pixels.end(), colour.begin(), colour.end());
  }
  uint8_t* data = pixels.data();
  const auto channels = static_cast<uint32_t>(colour.size());
  return rd::Image(
      {sizeof(rd_image), side, side, channels, data, rd::make_owner(std::move(pixels))});
}

Numbers pixels_of(const rd::Image& image) {
  return {image.pixels().begin(), image.pixels().end()};
}

Numbers drawn(const Result& result) {
  return pixels_of(output_of(result)["image"].image());
}

/// Of two sizes, with instructions of several lengths, and with a group.
std::vector<Record> mixed_inputs() {
  const Record twice = edit(picture(1));
  return {
      twice,
      twice,
      edit(picture(2, 11, 5), "a"),
      edit(picture(3), "a b c d"),
      edit(picture(4), "")};
}

/// After this, the picture drawn depends on the source, the words and the noise.
void warm_up(Editor& editor) {
  editor.learn(
      {lesson(edit(picture(1)), picture(2)), lesson(edit(picture(3), "a"), picture(4))}, 5);
}

std::vector<Record> rollouts(Editor& editor, const std::vector<Record>& inputs) {
  std::vector<Record> items;
  for (const Result& result : editor.roll_out(inputs)) {
    items.push_back({{"input", inputs[items.size()]}, {"rollout", output_of(result)["rollout"]}});
  }
  return items;
}

TEST_CASE("The flow step gives the worked value") {
  const flow::Step step = flow::Step::between(0.5, 0.4, 0.7);
  CHECK_THAT(step.latent_gain * 1 + step.velocity_gain * 2, WithinAbs(0.702, 1e-9));
  CHECK_THAT(step.deviation, WithinAbs(0.22136, 1e-5));
}

TEST_CASE("A coefficient-preserving step gives the worked value") {
  // The picture is 0 and the noise 2, of which cos(pi / 4) stays.
  const flow::Step step = flow::Step::preserving(0.5, 0.4, 0.5);
  CHECK_THAT(step.latent_gain * 1 + step.velocity_gain * 2, WithinAbs(0.565685, 1e-6));
  CHECK_THAT(step.deviation, WithinAbs(0.282843, 1e-6));
}

TEST_CASE("The first step borrows the second's noise level, and the last adds no noise") {
  // With shift 3 the levels are 1, 0.75 and 0. So g is 0.7 sqrt(1 / 0.25), and dt is -0.25.
  const flow::Schedule schedule({{"steps", 2}, {"noise", 0.7}, {"source_noise", 0}}, 3);
  const std::array steps{schedule.step(0, 0), schedule.step(1, 0)};
  CHECK_THAT(steps[0].deviation, WithinAbs(0.7, 1e-12));
  CHECK_THAT(steps[0].latent_gain, WithinAbs(1 - 1.96 * 0.25 / 2, 1e-12));
  CHECK(steps[1].deviation == 0);
  CHECK(steps[1].latent_gain == 1);
  CHECK(steps[1].velocity_gain == -0.75);
}

TEST_CASE("A step's log-probability is the Gaussian density of its latent, averaged") {
  // Untrained, it aims at its source, so on white the velocity at level 1 is x - 1.
  Editor editor("shift = 3\nsteps = 2");
  const Value rollout =
      output_of(editor.roll_out({edit(plain({255, 255, 255}, 32))})[0])["rollout"];
  const Numbers latents = numbers(rollout["latents"]);
  const size_t count = latents.size() / 2;
  double squares = 0;
  for (size_t i = 0; i < count; ++i) {
    const double mean = 0.755 * latents[i] - 0.25 * (latents[i] - 1);
    squares += std::pow((latents[count + i] - mean) / 0.7, 2) / static_cast<double>(count);
  }
  CHECK_THAT(squares, WithinAbs(1, 0.1));
  const double expected = -squares / 2 - std::log(0.7) - 0.9189385;
  CHECK_THAT(numbers(rollout["logp"]), Approx(Numbers{expected}).margin(1e-5));
}

TEST_CASE("Before any update the probability ratio is 1, whatever the micro-batches") {
  Editor editor(GENERATE("batch_tokens = 1", "batch_tokens = 40", ""));
  warm_up(editor);
  editor.policy().begin(true);
  const std::vector<Record> items = rollouts(editor, mixed_inputs());
  const std::vector<Scored> scored = editor.train(items, -1, "", RD_TRAIN_KL);
  for (size_t i = 0; i < items.size(); ++i) {
    const Numbers sampled = numbers(items[i]["rollout"]["logp"]);
    REQUIRE(sampled.size() == 3);
    CHECK_THAT(scored[i].logp, Approx(sampled).epsilon(0).margin(1e-5));
    CHECK_THAT(scored[i].kl, Approx(Numbers(3, 0.0)).margin(1e-10));
  }
}

TEST_CASE("A group goes one way up to its window, which alone is noisy and trained") {
  const std::string how = std::string("steps = 6\nwindow = 2\nwindow_within = 4\nsde = ") +
                          GENERATE("'flow_grpo'", "'cps'");
  Editor editor(how);
  Editor one_by_one(how + "\nbatch_tokens = 1");
  const TemporaryFolder folder;
  warm_up(editor);
  editor.policy().save(folder.path());
  one_by_one.policy().load(folder.path());
  std::vector<Record> inputs;
  for (uint64_t group = 0; group < 16; ++group) {
    inputs.insert(inputs.end(), 2, edit(picture(group)));
  }
  const std::vector<Record> items = rollouts(editor, inputs);
  const std::vector<Record> apart = rollouts(one_by_one, inputs);
  const std::vector<Scored> scored = editor.train(items);
  std::set<int64_t> starts;
  for (size_t i = 0; i < items.size(); ++i) {
    const Value rollout = items[i]["rollout"];
    starts.insert(rollout["first"].integer());
    CHECK_THAT(scored[i].logp, Approx(numbers(rollout["logp"])).epsilon(0).margin(1e-5));
    const Numbers own = numbers(rollout["latents"]);
    CHECK_THAT(numbers(apart[i]["rollout"]["latents"]), Approx(own).margin(1e-4));
    const Numbers sibling = numbers(items[i ^ 1U]["rollout"]["latents"]);
    CHECK(std::ranges::mismatch(own, sibling).in1 - own.begin() == std::ssize(own) / 3);
  }
  CHECK(starts == std::set<int64_t>{0, 1, 2});
  one_by_one.train(items);
  CHECK_THAT(one_by_one.gradient(), Approx(editor.gradient()).margin(1e-4));
}

TEST_CASE("A window's range holds by itself, and outside training no samples share a way") {
  const std::vector<Record> twice(2, edit(picture(1)));
  Editor editor;
  CHECK(
      numbers(editor.roll_out(twice, "window_within = 1")[0].output["rollout"]["logp"]).size() ==
      1);
  warm_up(editor);
  const std::vector<Result> samples = editor.call(twice, editor.mode("window = 1\nnoise = 1e-6"));
  CHECK(drawn(samples[0]) != drawn(samples[1]));
}

TEST_CASE("A rollout from another schedule is not scored") {
  Editor student;
  check_failure(
      Editor("shift = 3").train(rollouts(student, {edit(picture(1))})).front().result,
      RD_BAD_INPUT,
      "another shift");
}

TEST_CASE("GRPO-Guard's score adds the shift of the mean, which is the KL over the span") {
  Editor editor;
  warm_up(editor);
  editor.policy().begin(true);
  const std::vector<Record> items = rollouts(editor, {edit(picture(1))});
  warm_up(editor);
  const Scored plain = editor.train(items, 0, "", RD_TRAIN_KL).front();
  const Scored centred = editor.train(items, 0, "", RD_TRAIN_CENTRED).front();
  const Numbers spans = numbers(items[0]["rollout"]["spans"]);
  for (size_t i = 0; i < spans.size(); ++i) {
    CHECK_THAT(centred.logp[i] - plain.logp[i], WithinRel(plain.kl[i] / spans[i], 0.02));
  }
}

TEST_CASE("DiffusionNFT's errors lie on either side of the lagging weights, which draw") {
  const Record white = edit(plain({255, 255, 255}));
  const rd::Image black = plain({0, 0, 0});
  Editor editor("nft_beta = 0.5\nsteps = 1\nnoise = 0");
  const Value rollout = rollouts(editor, {edit(black)}).front()["rollout"];
  rd_update holding = update;
  holding.lag = 1;
  for (int step = 0; step < 150; ++step) {
    editor.train({lesson(white, black)});
    editor.policy().step(holding);
  }
  const TemporaryFolder folder;
  editor.policy().save(folder.path());
  Editor resumed("nft_beta = 0.5\nsteps = 1\nnoise = 0");
  resumed.policy().load(folder.path());

  // The lagging weights aim at 1, and the new ones near the result, -1. So the positive velocity
  // misses it by 1 and the negative one by 3.
  const Record item{{"input", white}, {"rollout", rollout}};
  CHECK_THAT(
      resumed.train({item}, 0, "", RD_TRAIN_CONTRAST).front().logp,
      Approx(Numbers{-2, -6}).margin(0.1));
  CHECK(std::ranges::min(drawn(resumed.roll_out({white})[0])) == 255);
  CHECK(std::ranges::max(drawn(resumed.call({white})[0])) < 30);
  resumed.policy().begin(false);
  CHECK(std::ranges::max(drawn(resumed.roll_out({white})[0])) < 30);
}

TEST_CASE("Noise on the source changes what the encoder reads, and not what is copied") {
  const std::vector<Record> twice(2, edit(picture(1)));
  const std::string how = "steps = 1\nsource_noise = 1";
  Editor editor;
  CHECK(drawn(editor.roll_out(twice, how)[0]) == pixels_of(picture(1)));
  warm_up(editor);
  CHECK(drawn(editor.roll_out(twice, how)[0]) != drawn(editor.roll_out(twice, how)[1]));
  CHECK(
      drawn(editor.roll_out(twice, "steps = 1")[0]) ==
      drawn(editor.roll_out(twice, "steps = 1")[1]));
}

TEST_CASE("The gradient does not depend on the micro-batches") {
  const TemporaryFolder folder;
  Editor whole;
  Editor one_by_one("batch_tokens = 1");
  warm_up(whole);
  whole.policy().save(folder.path());
  one_by_one.policy().load(folder.path());
  std::vector<Record> items = rollouts(whole, mixed_inputs());
  items.push_back(lesson(edit(picture(5), "a b c"), picture(6)));
  whole.train(items);
  one_by_one.train(items);
  CHECK(std::ranges::max(whole.gradient()) > 0.01);
  CHECK_THAT(whole.gradient(), Approx(one_by_one.gradient()).margin(1e-6));
}

TEST_CASE("KL is the squared gap between the two means over twice the squared diffusion") {
  // From pure noise the velocity is x less the picture aimed at, which the first frame shows.
  Editor editor("shift = 3\nsteps = 2\nframes = true");
  const Record input = edit(plain({128, 128, 128}));
  editor.policy().begin(true);
  editor.learn({lesson(input, plain({190, 60, 128}))}, 5);
  const Record output = output_of(editor.roll_out({input})[0]);
  const Numbers aim = pixels_of(output["frames"].list().front().image());
  double expected = 0;
  for (const double value : aim) {
    expected +=
        std::pow(0.25 * (value - 128) / 127.5, 2) / (2 * 1.96) / static_cast<double>(aim.size());
  }
  const Record item{{"input", input}, {"rollout", output["rollout"]}};
  CHECK(expected > 1e-3);
  CHECK_THAT(editor.train({item}, -1, "", RD_TRAIN_KL)[0].kl.at(0), WithinRel(expected, 0.01));
}

TEST_CASE("An untrained editor copies its picture, at any size, with white behind it") {
  Editor editor("blank_side = 5");
  CHECK(drawn(editor.call_one(edit(picture(1, 11, 5)))) == pixels_of(picture(1, 11, 5)));
  CHECK(drawn(editor.call_one(edit(plain({0, 255, 0, 51})))) == pixels_of(plain({204, 255, 204})));
  CHECK(drawn(editor.call_one({{"instruction", "draw"}})) == pixels_of(plain({255, 255, 255}, 5)));
}

TEST_CASE("Flow matching teaches it to follow both the instruction and the picture") {
  const rd::Image dark = plain({0, 0, 0});
  const rd::Image light = plain({255, 255, 255});
  const std::vector lessons{
      lesson(edit(dark, "make it red"), plain({128, 0, 0})),
      lesson(edit(light, "make it red"), plain({255, 128, 128})),
      lesson(edit(dark, "make it blue"), plain({0, 0, 128})),
      lesson(edit(light, "make it blue"), plain({128, 128, 255}))};
  Editor editor("steps = 1\nshift = 1000");
  editor.learn(lessons, 150);
  for (const Record& item : lessons) {
    const Numbers wanted = pixels_of(item["target"]["image"].image());
    CHECK_THAT(drawn(editor.call_one(item["input"].record())), Approx(wanted).margin(30));
  }
  CHECK(
      drawn(editor.call_one(edit(dark, "Make it RED!"))) ==
      drawn(editor.call_one(edit(dark, "make it red"))));
}

TEST_CASE("There is a frame for each step, and the last is the picture") {
  Editor editor;
  warm_up(editor);
  const Result result = editor.call({edit(picture(1))}, editor.mode("frames = true\nsteps = 3"))[0];
  const List frames = output_of(result)["frames"].list();
  REQUIRE(frames.size() == 3);
  CHECK(pixels_of(frames.back().image()) == drawn(result));
  CHECK(pixels_of(frames.front().image()) != drawn(result));
  CHECK(output_of(editor.call_one(edit(picture(1))))["frames"].is_null());
}

TEST_CASE("Parking, a checkpoint and an export all keep the editor as it was") {
  const Record input = edit(picture(7));
  Editor editor;
  const Value base_digest = weights_digest(editor.instance(), 0);
  warm_up(editor);
  const Numbers before = drawn(editor.call_one(input));
  CHECK(weights_digest(editor.instance(), 0) != base_digest);
  CHECK(weights_digest(editor.instance(), RD_CALL_BASE_WEIGHTS) == base_digest);
  CHECK(
      drawn(editor.call({input}, editor.mode("", RD_CALL_BASE_WEIGHTS))[0]) ==
      pixels_of(picture(7)));

  REQUIRE(manager_of(RD_DEVICE_CPU).park_all_but(nullptr));
  CHECK(host_ledger().account("flow/editor").bytes.now() == 0);
  CHECK(drawn(editor.call_one(input)) == before);

  const TemporaryFolder exported;
  export_weights(editor.instance(), "merged", exported.path());
  Component loaded("flow/editor", fmt::format("checkpoint = '{}'", exported.path().string()));
  CHECK(drawn(loaded.call_one(input)) == before);
  CHECK(weights_digest(loaded.instance(), 0) == weights_digest(editor.instance(), 0));

  const TemporaryFolder saved;
  editor.policy().save(saved.path());
  Editor resumed;
  resumed.policy().load(saved.path());
  warm_up(editor);
  warm_up(resumed);
  CHECK(weights_digest(resumed.instance(), 0) == weights_digest(editor.instance(), 0));
}

TEST_CASE("An export keeps the settings that it was trained under, unless an option is given") {
  const Record input{{"instruction", "draw"}};
  Editor editor("shift = 2\nblank_side = 8\nmax_patches = 9");
  warm_up(editor);
  const Numbers trained = drawn(editor.call_one(input));
  const TemporaryFolder exported;
  export_weights(editor.instance(), "merged", exported.path());
  const std::string options = fmt::format("checkpoint = '{}'", exported.path().string());
  Component loaded("flow/editor", options);
  CHECK(drawn(loaded.call_one(input)) == trained);
  check_failure(loaded.call({edit(picture(1, 16, 16))})[0], RD_BAD_INPUT, "the limit is 9");
  CHECK(drawn(Component("flow/editor", options + "\nshift = 8").call_one(input)) != trained);
}

TEST_CASE("An item that it cannot take fails alone, with the cause") {
  Editor editor("max_patches = 4");
  const std::vector<Result> results = editor.call(
      {edit(picture(1, 9, 8)),
       edit(picture(1), "a b c d e"),
       {{"instruction", ""}, {"images", List{picture(1), picture(2)}}},
       edit(picture(1))});
  check_failure(results[0], RD_BAD_INPUT, "9x8 is 6 patches, and the limit is 4");
  check_failure(results[1], RD_BAD_INPUT, "5 words, and the limit is 4");
  check_failure(results[2], RD_BAD_INPUT, "was given 2");
  CHECK(results[3].ok());
  const Record misfit = lesson(edit(picture(1)), picture(2, 4, 4));
  check_failure(editor.train({misfit})[0].result, RD_BAD_INPUT, "the target is 4x4");
}

TEST_CASE("An editor that has diverged says so, and draws no picture") {
  Editor editor;
  editor.train({lesson(edit(picture(1)), picture(2))});
  rd_update reckless = update;
  reckless.learning_rate = 1e38;
  editor.policy().step(reckless);
  check_failure(editor.call({edit(picture(1))})[0], RD_FATAL, "not finite");
  check_failure(editor.roll_out({edit(picture(1))})[0], RD_BAD_INPUT, "not finite");
}

TEST_CASE("An objective refuses the rollouts that it cannot learn from") {
  const auto check = [](const std::string& how, uint32_t flags) {
    return Editor()
        .train({{{"input", edit(picture(1))}}}, 0, how, flags | RD_TRAIN_CHECK_ONLY)
        .front()
        .result;
  };
  check_failure(check("steps = 1", 0), RD_BAD_INPUT, "noise above 0");
  check_failure(check("noise = 0", 0), RD_BAD_INPUT, "noise above 0");
  check_failure(check("source_noise = 1", 0), RD_BAD_INPUT, "source_noise");
  check_failure(check("sde = 'cps'", RD_TRAIN_CENTRED), RD_BAD_INPUT, "guard");
  CHECK(check("noise = 0\nsource_noise = 1", RD_TRAIN_CONTRAST).ok());
}

TEST_CASE("A checkpoint that is not its own is refused by name") {
  const TemporaryFolder folder;
  const std::string options = fmt::format("checkpoint = '{}'", folder.path().string());
  CHECK_THROWS_WITH(Component("flow/editor", options), ContainsSubstring("redraft export"));
  folder.write("config.json", R"({"format": 2})");
  CHECK_THROWS_WITH(Component("flow/editor", options), ContainsSubstring("its format is 2"));
}

}  // namespace
}  // namespace redraft::testing
