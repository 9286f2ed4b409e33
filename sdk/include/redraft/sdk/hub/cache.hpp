// The settings and the files that we share with huggingface_hub. A repository's folder, such as
// models--OWNER--NAME or datasets--OWNER--NAME, holds:
//   blobs/HASH              a file's content
//   snapshots/COMMIT/FILE   a link to its blob
//   refs/REVISION           the commit that a branch or tag was last seen at
//   trees/COMMIT.json       the commit's list of files
//   .no_exist/COMMIT/FILE   marks a file that the commit lacks
// Beside it, .locks/FOLDER/HASH.lock is held while that blob is downloaded.
#pragma once

#include <sys/file.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <redraft/sdk/http/retries.hpp>

namespace rd::hub::detail {

namespace fs = std::filesystem;
using http::environment;

inline fs::path expand_home(const std::string& path) {
  return path.starts_with("~/") ? environment("HOME") + path.substr(1) : path;
}

inline fs::path home() {
  return expand_home(
      environment("HF_HOME", environment("XDG_CACHE_HOME", "~/.cache") + "/huggingface"));
}

inline fs::path cache_folder() {
  return expand_home(
      environment("HF_HUB_CACHE", environment("HUGGINGFACE_HUB_CACHE", home() / "hub")));
}

inline std::string endpoint() {
  std::string url = environment("HF_ENDPOINT", "https://huggingface.co");
  return url.erase(url.find_last_not_of('/') + 1);
}

inline std::string first_word(const fs::path& path) {
  std::string word;
  std::ifstream(path) >> word;
  return word;
}

inline bool is_on(const char* variable) {
  const std::string value = lower_case(environment(variable));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

inline std::string read_token() {
  if (is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")) {
    return "";
  }
  const fs::path file = expand_home(environment("HF_TOKEN_PATH", home() / "token"));
  std::string token =
      environment("HF_TOKEN", environment("HUGGING_FACE_HUB_TOKEN", first_word(file)));
  std::erase_if(token, [](uint8_t letter) { return std::isspace(letter) != 0; });
  return token;
}

inline void write_atomically(const fs::path& path, const std::string& text) {
  fs::create_directories(path.parent_path());
  const fs::path draft = path.string() + "." + std::to_string(gettid()) + ".incomplete";
  if (!(std::ofstream(draft) << text << std::flush)) {
    throw Error(RD_FATAL, "cannot write " + draft.string() + "; is the disk full?");
  }
  fs::rename(draft, path);
}

using File = std::unique_ptr<FILE, int (*)(FILE*)>;

inline File open_to_write(const fs::path& path, const char* mode = "we") {
  fs::create_directories(path.parent_path());
  File file(std::fopen(path.c_str(), mode), std::fclose);
  if (!file) {
    throw fs::filesystem_error("cannot write", path, {errno, std::generic_category()});
  }
  return file;
}

/// Waits for any other process that holds the lock. Closing the file gives it up.
inline File lock(const fs::path& path) {
  File file = open_to_write(path);
  while (flock(fileno(file.get()), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    http::sleep_for(http::Seconds(0.1));
  }
  return file;
}

}  // namespace rd::hub::detail
