#include "store/run_folder.hpp"

#include <fmt/format.h>

#include <ranges>

#include "base/console.hpp"
#include "base/fields.hpp"
#include "base/location.hpp"
#include "memory/host_image.hpp"
#include "store/digests.hpp"
#include "store/page_seal.hpp"

namespace redraft {

namespace fs = std::filesystem;

namespace {

/// Not a user's copy, such as step-100-best.
bool is_step(const std::string& name) {
  constexpr std::string_view prefix = "step-";
  return name.starts_with(prefix) &&
         name.find_first_not_of("0123456789", prefix.size()) == std::string::npos;
}

std::string name_of_step(int64_t step) {
  return fmt::format("step-{}", step);
}

/// Each has a folder for a stage.
constexpr std::array stage_folders{"checkpoints", "data", "tensorboard", "validation"};

/// A file that is written in place must not be shared, and a lock is not a part of a run.
void link_or_copy(const fs::path& from, const fs::path& to) {
  console::throw_if_cancelled();
  const fs::file_status status = fs::symlink_status(from);
  if (fs::is_directory(status)) {
    fs::create_directories(to);
    for (const auto& entry : fs::directory_iterator(from)) {
      link_or_copy(entry.path(), to / entry.path().filename());
    }
    return;
  }
  const fs::path name = from.filename();
  if (!fs::exists(status) || name == ".lock") {
    return;
  }
  std::error_code no_link;
  const bool changes =
      name == run_layout::database || name == "usage.jsonl" || name == "config.toml";
  if (!changes) {
    fs::create_hard_link(from, to, no_link);
  }
  if (changes || no_link) {
    fs::copy(from, to, fs::copy_options::copy_symlinks);
  }
}

const char* extension_of(PictureFormat format) {
  constexpr std::array extensions{".png", ".jpg", ".webp"};
  return extensions.at(static_cast<size_t>(format));
}

/// Release 0.1.0 kept no record, so its files are taken as they are found.
void claim_unrecorded(const fs::path& run) {
  const OwnFiles own(run);
  if (!own.lists("config.toml")) {
    for (const char* name : {"gallery.png", "summary.json", "config.toml"}) {
      if (fs::is_regular_file(run / name)) {
        own.claim(name, run / name);
      }
    }
  }
}

}  // namespace

fs::path RunFolder::make(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) {
    throw UsageError({path}, "cannot make the run's folder: " + error.message());
  }
  for (const char* ours : run_layout::entries) {
    if (is_taken(path / ours) && !fs::exists(path / database_name)) {
      throw UsageError(
          {path},
          fmt::format(
              "this is not a run, and a run would overwrite its {}; use another --out", ours));
    }
  }
  return path;
}

Database RunFolder::read(const fs::path& path) {
  if (!fs::exists(path / database_name)) {
    throw UsageError(
        {path},
        fs::exists(path / "sweep.json") ? "this is a sweep, whose figures are in its sweep.json "
                                          "and report.html; its runs are the folders arms/*/seed-*"
                                        : "this is not a run's folder: it has no run.sqlite");
  }
  return {path / database_name, false};
}

RunFolder::RunFolder(const fs::path& path)
    : path_(make(path)),
      lock_(path_, FolderLock::Contention::refuse),
      database_(path_ / database_name, true),
      names_by_pixels_(!database_.stages().empty() && database_.fact("pictures").is_null()) {
  if (!database_.fact("identity").is_null()) {
    remove_temporaries(path_);
    claim_unrecorded(path_);
    remove_dropped_folders();
  }
  OwnFiles(path_).check("summary.json");
  check_replaceable(path_ / report_name, is_own_page);
  if (database_.stages().empty()) {
    database_.set_fact("pictures", "as files");
  }
}

void RunFolder::check_place(const std::string& stage, const fs::path& place) const {
  if (std::ranges::count(database_.stages(), stage, &StageRow::name) == 0) {
    check_vacant(place);
  }
}

Value RunFolder::storable(const Value& value) const {
  return map_leaves(value, [this](const Value& leaf) { return store_leaf(leaf); });
}

Value RunFolder::store_leaf(const Value& leaf) const {
  if (leaf.kind() != RD_IMAGE) {
    return leaf;
  }
  const Image& image = leaf.image();
  const std::string hash = names_by_pixels_ ? digest_of_pixels(image) : digest_of(image);
  const PictureFormat format = names_by_pixels_ ? PictureFormat::png : format_of(image);
  const fs::path name = fs::path("images") / hash.substr(0, 2) / (hash + extension_of(format));
  // A power cut leaves empty the pictures that no row had yet.
  if (!fs::exists(path_ / name) || fs::is_empty(path_ / name)) {
    fs::create_directories(path_ / name.parent_path());
    const Value file = names_by_pixels_ ? png_of(image) : file_of(image);
    const std::span<const uint8_t> bytes = file.bytes();
    const auto by_another_thread = [](const fs::path& /*file*/) { return true; };
    put_file(
        path_ / name,
        std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size()),
        by_another_thread);
    has_new_pictures_ = true;
  }
  return Record{{"image", name.string()}};
}

void RunFolder::commit(
    const StageRow& stage,
    std::span<const ItemRow> items,
    std::span<const MetricRow> metrics,
    std::span<const GroupRow> groups,
    const Record& facts) {
  if (has_new_pictures_.exchange(false)) {
    sync_file_system(path_);
  }
  database_.commit(stage, items, metrics, groups, facts);
}

fs::path RunFolder::checkpoint(const fs::path& run, const StageRow& stage) {
  return fs::absolute(run) / "checkpoints" / stage.name / name_of_step(stage.step);
}

fs::path RunFolder::policy_in(const fs::path& checkpoint, size_t index, size_t count) {
  return count == 1 ? checkpoint : checkpoint / fmt::format("policy-{}", index + 1);
}

void RunFolder::save_checkpoint(
    const StageRow& stage, const std::function<void(const fs::path&)>& save) {
  const fs::path folder = checkpoint(path_, stage);
  remove_checkpoint(folder);  // A killed run may have saved it, and not committed it.
  if (is_taken(folder)) {
    const fs::path kept = set_aside(folder, folder.string() + ".kept");
    console::warn(fmt::format("what was in {} is now in {}", folder.string(), kept.string()));
  }
  fs::create_directories(folder.parent_path());
  const TemporaryFolder scratch(folder.parent_path());
  const fs::path draft = scratch.path() / folder.filename();
  fs::create_directory(draft);
  save(draft);
  record_digests(draft);
  move_folder(draft, folder);
  sync_folder(folder);
}

void RunFolder::keep_checkpoints(const std::string& stage, const std::set<int64_t>& steps) {
  std::set<std::string> kept;
  std::ranges::transform(steps, std::inserter(kept, kept.end()), name_of_step);
  for (const auto& entry : fs::directory_iterator(path_ / "checkpoints" / stage)) {
    if (const std::string name = entry.path().filename(); is_step(name) && !kept.contains(name)) {
      remove_checkpoint(entry.path());
    }
  }
}

void RunFolder::copy_to(const fs::path& folder) const {
  fs::create_directories(folder.parent_path());
  const TemporaryFolder scratch(folder.parent_path());
  const fs::path draft = scratch.path() / folder.filename();
  fs::create_directory(draft);
  std::set<std::string> names(run_layout::entries.begin(), run_layout::entries.end());
  names.insert(stage_folders.begin(), stage_folders.end());
  names.insert({database_name, run_layout::own_files});
  names.erase("calls.sqlite");  // Only a resume reads it.
  for (const std::string& name : names) {
    link_or_copy(fs::weakly_canonical(path_ / name), draft / name);
  }
  move_folder(draft, folder);
  sync_file_system(folder);
}

void RunFolder::drop_stages(size_t first) {
  for (const char* name : {"summary.json", "gallery.png"}) {
    OwnFiles(path_).remove(name);
  }
  const std::vector<std::string> stages = names_of(database_.stages());
  const Value times = database_.fact("nodes");
  Record kept_times = fields_of(times);
  List dropped;
  database_.set_facts([&] {
    for (const std::string& stage : stages | std::views::drop(first)) {
      database_.remove_stage(stage);
      database_.set_fact(training_fact(stage), {});
      kept_times.set(stage, Record());
      dropped.emplace_back(stage);
    }
    database_.set_fact("nodes", kept_times);
    database_.set_fact("dropped", dropped);
  });
  remove_dropped_folders();
}

/// The fact lets the next process finish this after a kill.
void RunFolder::remove_dropped_folders() {
  const Value dropped = database_.fact("dropped");
  if (dropped.is_null()) {
    return;
  }
  for (const Value& stage : dropped.list()) {
    for (const char* folder : stage_folders) {
      fs::remove_all(path_ / folder / stage.text());
    }
  }
  database_.set_fact("dropped", {});
}

}  // namespace redraft
