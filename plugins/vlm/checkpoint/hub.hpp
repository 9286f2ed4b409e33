#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace vlm {

struct HttpResponse;

/// One revision of a model on the Hugging Face hub, read through the cache that huggingface_hub
/// keeps. Without a network, it is what that cache holds.
class HubRepository {
 public:
  /// Throws RD_BAD_INPUT when the model is neither on the hub nor in the cache. `main_file` is
  /// one that it must hold.
  HubRepository(std::string id, const std::string& revision, const std::string& main_file);

  const std::string& commit() const { return commit_; }

  /// The file's place in the cache, after downloading it if need be. Absent if there is no such
  /// file.
  std::optional<std::filesystem::path> find(const std::string& file);

  /// To end a message about a file that `find` did not find.
  std::string absence_hint() const;

 private:
  std::string resolve(const std::string& revision, const std::string& main_file);
  std::string url(const std::string& revision, const std::string& file) const;
  void download(const std::string& file, const HttpResponse& head, const std::string& hash) const;

  std::string id_;
  std::string token_;
  std::filesystem::path folder_;
  std::string offline_reason_;  // Empty while the hub answers.
  std::string commit_;
};

}  // namespace vlm
