// A run's folder, held for writing.
#pragma once

#include "base/paths.hpp"
#include "base/writing.hpp"
#include "store/database.hpp"
#include "store/files.hpp"

namespace redraft {

/// The name of the fact that holds a training stage's notes.
inline std::string training_fact(const std::string& stage) {
  return "training." + stage;
}

class RunFolder {
 public:
  static constexpr const char* database_name = run_layout::database;
  static constexpr const char* report_name = "report.html";

  /// Makes the folder, or opens the run in it. Throws a UsageError when the run would
  /// overwrite a file that is not as redraft wrote it.
  explicit RunFolder(const std::filesystem::path& path);

  /// The first half of that: it leaves no file in the folder. Returns `path`.
  static std::filesystem::path make(const std::filesystem::path& path);

  /// The database of a run, which may be in progress. Throws a UsageError for any other folder.
  static Database read(const std::filesystem::path& path);

  const std::filesystem::path& path() const { return path_; }
  Database& database() { return database_; }

  /// `value` as JSON can hold it. Each image is written under its digest, and becomes
  /// {image: path within the folder}. Safe on any thread.
  Value storable(const Value& value) const;

  /// Commits the rows once their pictures are on the disk.
  void commit(
      const StageRow& stage,
      std::span<const ItemRow> items,
      std::span<const MetricRow> metrics = {},
      std::span<const GroupRow> groups = {},
      const Record& facts = {});

  /// Where a generate stage writes its data set.
  std::filesystem::path data(const std::string& stage) const { return path_ / "data" / stage; }

  /// A run of its own, whose stages are that training stage's validations.
  std::filesystem::path validation(const std::string& stage) const {
    return path_ / "validation" / stage;
  }

  /// Throws a UsageError when the stage has not begun, and its `place` is taken.
  void check_place(const std::string& stage, const std::filesystem::path& place) const;

  /// The folder of the checkpoint of the stage's step.
  static std::filesystem::path checkpoint(const std::filesystem::path& run, const StageRow& stage);

  /// The folder of one of the `count` policies that a checkpoint holds.
  static std::filesystem::path policy_in(
      const std::filesystem::path& checkpoint, size_t index, size_t count);

  /// Has `save` fill that folder, which appears whole and on the disk, or not at all.
  void save_checkpoint(
      const StageRow& stage, const std::function<void(const std::filesystem::path&)>& save);

  /// Deletes the stage's others.
  void keep_checkpoints(const std::string& stage, const std::set<int64_t>& steps);

  /// Makes a run in the vacant `folder` that is as this one is now. Its pictures, checkpoints and
  /// data sets take no more space, where the file system has hard links.
  void copy_to(const std::filesystem::path& folder) const;

  /// Deletes the stages from the index `first` on with their folders, and the files that show the
  /// run's figures. Whatever is wanted of them must have been copied.
  void drop_stages(size_t first);

 private:
  Value store_leaf(const Value& leaf) const;
  void remove_dropped_folders();

  std::filesystem::path path_;
  FolderLock lock_;
  Database database_;
  bool names_by_pixels_;  ///< Release 0.1.0 began the run, and stored every picture so, as PNG.
  mutable std::atomic<bool> has_new_pictures_ = false;
};

}  // namespace redraft
