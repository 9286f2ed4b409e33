#include "stages/run/changed_items.hpp"

#include <fmt/format.h>

#include "base/console.hpp"
#include "stages/reads.hpp"
#include "stages/run/resume.hpp"

namespace redraft {

namespace {

/// A validation cannot be made again, since its weights are gone.
void revise_validation(const Stage& stage, RunFolder& folder, CurrentItems& current) {
  const Validation* validation = validation_of(stage);
  if (validation == nullptr || validation->stage().dataset().count() == 0) {
    return;
  }
  const Revision revision(validation->stage(), folder.database(), current);
  if (!revision.ids.empty()) {
    refuse_to_resume(
        folder,
        fmt::format(
            "the item '{}' has changed since the stage '{}' was validated on it",
            revision.ids.front(),
            stage.name()));
  }
  folder.database().revise_reads(
      validation->stage().name(), revision.restamped, revision.changed, false);
}

}  // namespace

const StageRow* later_reader(
    const Experiment& experiment, std::span<const StageRow> begun, size_t index) {
  const auto is_its_data = [&](const Stage::Source& source) {
    return source.dataset->is_generated() &&
           source.dataset->name == experiment.stages[index]->name();
  };
  for (size_t later = index + 1; later < begun.size(); ++later) {
    if (std::ranges::any_of(sources_with_validation(*experiment.stages[later]), is_its_data)) {
      return &begun[later];
    }
  }
  return nullptr;
}

void revise_items(
    const Experiment& experiment, std::span<const StageRow> begun, RunFolder& folder) {
  std::map<size_t, Revision> revisions;
  CurrentItems current;
  for (size_t i = 0; i < begun.size(); ++i) {
    const Stage& stage = *experiment.stages[i];
    if (std::ranges::any_of(
            stage.sources(), [](const auto& source) { return source.dataset->count() == 0; })) {
      continue;
    }
    revise_validation(stage, folder, current);
    Revision revision(stage, folder.database(), current);
    const StageRow* user = stage.trains() ? &begun[i] : later_reader(experiment, begun, i);
    if (user != nullptr && !revision.ids.empty()) {
      refuse_to_resume(
          folder,
          fmt::format(
              "the item '{}' has changed since the stage '{}' used it",
              revision.ids.front(),
              user->name));
    }
    if (later_reader(experiment, begun, i) != nullptr) {
      revision.changed.clear();  // A mended picture's rows would move those that it has read.
    }
    revisions.emplace(i, std::move(revision));
  }
  for (const auto& [i, revision] : revisions) {
    const bool has_items = !experiment.stages[i]->trains();
    folder.database().revise_reads(begun[i].name, revision.restamped, revision.changed, has_items);
    if (has_items && !revision.changed.empty()) {
      console::info(
          fmt::format(
              "{}: {} changed item(s) will be made again",
              begun[i].name,
              revision.changed.size() / 2));
    }
  }
}

}  // namespace redraft
