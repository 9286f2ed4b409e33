#include "batching.hpp"

#include <redraft/cxx/random.hpp>
#include <redraft/sdk/torch/bridge.hpp>
#include <sstream>

#include "noise.hpp"

namespace flow {
namespace {

/// Hashed, so that there is no vocabulary to list. Case and punctuation do not count.
std::vector<int64_t> hashed_words(std::string text, int64_t buckets) {
  std::ranges::transform(text, text.begin(), [](unsigned char letter) {
    return std::ispunct(letter) != 0 ? ' ' : std::tolower(letter);
  });
  std::vector<int64_t> words;
  std::istringstream stream(text);
  for (std::string word; stream >> word;) {
    words.push_back(static_cast<int64_t>(rd::derive(0, word) % buckets));
  }
  return words;
}

at::Tensor read_target(const rd::Image& image, const Canvas& canvas) {
  if (image.width() != canvas.width || image.height() != canvas.height) {
    throw rd::bad_input(
        c10::str(
            "the target is ",
            image.width(),
            "x",
            image.height(),
            ", and the editor draws this item at ",
            canvas.width,
            "x",
            canvas.height,
            ": the size of its picture, or else `blank_side`"));
  }
  return canvas.to_patches(image);
}

Rollout read_rollout(const rd::Value& stored, const Canvas& canvas, const Schedule& schedule) {
  const auto tensor = [&](const char* name) {
    return rd::torch::from_value(stored[name].tensor());
  };
  Rollout rollout{.first = stored["first"].integer(), .result = tensor("result")};
  const int64_t noisy = schedule.noisy_steps();
  if (!rollout.result.sizes().equals({canvas.patches(), canvas.patch_values()}) ||
      std::ssize(stored["logp"].list()) != noisy || rollout.first + noisy >= schedule.steps()) {
    throw rd::bad_input("the rollout was drawn with another input, patch_size or number of steps");
  }
  for (int64_t index = 0; index < noisy; ++index) {
    if (stored["spans"].list().at(index).number() !=
        schedule.step(rollout.first + index, rollout.first).span) {
      throw rd::bad_input("the rollout was drawn under another shift");
    }
  }
  if (noisy > 0) {
    rollout.latents = tensor("latents");
    rollout.velocities = tensor("velocities");
  }
  return rollout;
}

Row read_row(
    const rd::Item& item,
    const Canvas& canvas,
    const Schedule& schedule,
    const rd::Objective& objective) {
  Row row{item};
  if (const rd::Value& rollout = item.input["rollout"]; !rollout.is_null()) {
    row.rollout = read_rollout(rollout, canvas, schedule);
    row.passes = objective.contrast() ? schedule.level_count() : schedule.noisy_steps();
  } else if (const rd::Value& target = item.input["target"]; !target.is_null()) {
    if (target["image"].is_null()) {
      throw rd::bad_input(R"(the target has no image; write target = { image = "item.NAME" })");
    }
    row.target = read_target(target["image"].image(), canvas);
  }
  return row;
}

}  // namespace

Batcher::Batcher(const Architecture& sizes, const rd::Record& options)
    : sizes_(sizes), batch_tokens_(options["batch_tokens"].integer()) {}

Prompt Batcher::read_prompt(const rd::Record& input) const {
  const rd::List images = input["images"].is_null() ? rd::List() : input["images"].list();
  if (images.size() > 1) {
    throw rd::bad_port("images", c10::str("it edits one picture, and was given ", images.size()));
  }
  const Settings& settings = sizes_.settings;
  Canvas canvas{settings.blank_side, settings.blank_side, sizes_.patch_size};
  if (!images.empty()) {
    canvas.height = images.front().image().height();
    canvas.width = images.front().image().width();
  }
  if (canvas.patches() > settings.max_patches) {
    throw rd::bad_port(
        "images",
        c10::str(
            "a picture of ",
            canvas.width,
            "x",
            canvas.height,
            " is ",
            canvas.patches(),
            " patches, and the limit is ",
            settings.max_patches,
            "; shrink it, or raise patch_size or max_patches"));
  }
  std::vector<int64_t> words = hashed_words(input["instruction"].text(), sizes_.buckets);
  if (std::ssize(words) > sizes_.max_words) {
    throw rd::bad_port(
        "instruction",
        c10::str(
            "the instruction has ",
            words.size(),
            " words, and the limit is ",
            sizes_.max_words,
            "; shorten it, or raise max_words"));
  }
  const at::Tensor source =
      images.empty() ? canvas.blank() : canvas.to_patches(images.front().image());
  return {canvas, source, std::move(words)};
}

void Batcher::for_each_batch(
    rd::Call& call,
    const Schedule& schedule,
    const rd::Objective* objective,
    const std::function<void(const Batch&)>& process) const {
  std::map<Canvas, Batch> open;
  const bool has_source_noise = objective == nullptr && schedule.source_noise() > 0;
  Prompt prompt{};
  std::optional<uint64_t> prompt_group;
  while (const std::optional<rd::Item> item = call.next()) {
    Row row{};
    try {
      const rd::Record& input = objective != nullptr ? item->input["input"].record() : item->input;
      if (prompt_group != item->group) {
        prompt = read_prompt(input);
        prompt.seed = item->seed;
        prompt_group = item->group;
      }
      row =
          objective != nullptr ? read_row(*item, prompt.canvas, schedule, *objective) : Row{*item};
    } catch (const rd::Error& error) {
      if (error.status() != RD_BAD_INPUT) {
        throw;
      }
      call.fail(*item, error);
      continue;
    }

    if (has_source_noise) {
      prompt.source_noise = gaussian(prompt.source.sizes(), rd::derive(item->seed, "source"))
                                .mul_(schedule.source_noise());
    }
    Batch& batch = open[prompt.canvas];
    const auto starts_group = [&] {
      return batch.prompts.empty() || has_source_noise ||
             !batch.prompts.back().source.is_same(prompt.source);
    };
    const auto new_tokens = [&] {
      const int64_t patches = prompt.canvas.patches();
      return row.passes * patches + (starts_group() ? patches + std::ssize(prompt.words) : 0);
    };
    if (!batch.rows.empty() && batch.tokens + new_tokens() > batch_tokens_) {
      process(std::exchange(batch, {}));
    }
    batch.tokens += new_tokens();
    if (starts_group()) {
      batch.prompts.push_back(prompt);
    }
    row.prompt = std::ssize(batch.prompts) - 1;
    batch.rows.push_back(std::move(row));
  }
  for (const auto& [canvas, batch] : open) {
    process(batch);
  }
}

}  // namespace flow
