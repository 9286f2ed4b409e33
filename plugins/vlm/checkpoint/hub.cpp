// The cache's layout is huggingface_hub's:
//   models--OWNER--NAME/blobs/HASH              a file's content
//   models--OWNER--NAME/snapshots/COMMIT/FILE   a link to its blob
//   models--OWNER--NAME/refs/REVISION           the commit that a branch or tag was last seen at
//   models--OWNER--NAME/.no_exist/COMMIT/FILE   marks a file that the commit lacks
//   .locks/models--OWNER--NAME/HASH.lock        held while that blob is downloaded
#include "checkpoint/hub.hpp"

#include <fmt/format.h>
#include <sodium.h>
#include <sys/file.h>
#include <unistd.h>

#include <fstream>
#include <redraft/sdk/host.hpp>
#include <regex>
#include <thread>

#include "checkpoint/http.hpp"

namespace vlm {
namespace {

namespace fs = std::filesystem;

bool matches(const std::string& text, const char* pattern) {
  return std::regex_match(text, std::regex(pattern, std::regex::icase));
}

bool is_commit(const std::string& text) {
  return matches(text, "[0-9a-f]{40}");
}

fs::path expand_home(const std::string& path) {
  return path.starts_with("~/") ? environment("HOME") + path.substr(1) : path;
}

fs::path hub_home() {
  return expand_home(
      environment("HF_HOME", environment("XDG_CACHE_HOME", "~/.cache") + "/huggingface"));
}

std::string first_word(const fs::path& path) {
  std::string word;
  std::ifstream(path) >> word;
  return word;
}

std::string read_token() {
  const fs::path file = expand_home(environment("HF_TOKEN_PATH", hub_home() / "token"));
  std::string token = environment("HF_TOKEN", first_word(file));
  std::erase_if(token, [](uint8_t letter) { return std::isspace(letter) != 0; });
  return token;
}

void write_atomically(const fs::path& path, const std::string& text) {
  fs::create_directories(path.parent_path());
  const fs::path draft = fmt::format("{}.{}.incomplete", path.string(), gettid());
  std::ofstream(draft) << text;
  fs::rename(draft, path);
}

using File = std::unique_ptr<FILE, int (*)(FILE*)>;

File open_to_write(const fs::path& path) {
  fs::create_directories(path.parent_path());
  File file(std::fopen(path.c_str(), "we"), std::fclose);
  if (!file) {
    throw fs::filesystem_error("cannot write", path, {errno, std::generic_category()});
  }
  return file;
}

/// Waits for any other process that holds the lock. Closing the file gives it up.
File lock(const fs::path& path) {
  File file = open_to_write(path);
  while (flock(fileno(file.get()), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    rd::throw_if_cancelled();
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  return file;
}

/// A large file's own headers are those of the storage that the hub redirects to.
std::string linked_header(const HttpResponse& head, const char* linked, const char* plain) {
  return head.header(head.headers.contains(linked) ? linked : plain);
}

std::string content_hash(const HttpResponse& head) {
  const std::string etag = linked_header(head, "x-linked-etag", "etag");
  std::smatch match;
  std::regex_match(etag, match, std::regex(R"re((?:W/)?"?([\w-]+)"?)re"));
  return match.empty() ? "" : match.str(1);
}

bool succeeded(const HttpResponse& response) {
  return response.status >= 200 && response.status < 400;
}

std::string describe(const HttpResponse& response) {
  return response.status == 0 ? response.failure : fmt::format("HTTP {}", response.status);
}

std::string hex_digest(crypto_hash_sha256_state& state) {
  std::array<uint8_t, crypto_hash_sha256_BYTES> digest{};
  crypto_hash_sha256_final(&state, digest.data());
  std::string hex;
  for (const uint8_t byte : digest) {
    hex += fmt::format("{:02x}", byte);
  }
  return hex;
}

}  // namespace

HubRepository::HubRepository(
    std::string id, const std::string& revision, const std::string& main_file)
    : id_(std::move(id)), token_(read_token()) {
  if (!matches(id_, R"(\w[\w.-]*(/\w[\w.-]*)?)")) {
    throw rd::bad_input("it is neither a folder nor a hub id, which looks like owner/name");
  }
  if (!matches(revision, R"(\w[\w.+-]*(/\w[\w.+-]*)*)")) {
    throw rd::bad_option("revision", "expected the name of a branch, tag or commit");
  }
  folder_ = expand_home(environment("HF_HUB_CACHE", hub_home() / "hub")) /
            ("models--" + std::regex_replace(id_, std::regex("/"), "--"));
  if (matches(environment("HF_HUB_OFFLINE"), "1|on|yes|true")) {
    offline_reason_ = "HF_HUB_OFFLINE is set";
  }
  commit_ = is_commit(revision) ? revision : resolve(revision, main_file);
}

std::string HubRepository::url(const std::string& revision, const std::string& file) const {
  std::string endpoint = environment("HF_ENDPOINT", "https://huggingface.co");
  endpoint.erase(endpoint.find_last_not_of('/') + 1);
  return fmt::format("{}/{}/resolve/{}/{}", endpoint, id_, url_escape(revision), url_escape(file));
}

std::string HubRepository::resolve(const std::string& revision, const std::string& main_file) {
  const fs::path ref = folder_ / "refs" / revision;
  std::string cached = first_word(ref);
  if (offline_reason_.empty()) {
    const HttpResponse head = http_head(url(revision, main_file), token_);
    std::string commit = head.header("x-repo-commit");
    if (succeeded(head) && is_commit(commit)) {
      if (commit != cached) {
        write_atomically(ref, commit);
      }
      return commit;
    }
    if (head.status == 401 || head.status == 403 || head.status == 404) {
      offline_reason_ = fmt::format(
          "the hub answered {} for revision {}; check the spelling and, for a private or gated "
          "model, HF_TOKEN",
          describe(head),
          revision);
    } else {
      offline_reason_ = fmt::format("the hub cannot be reached ({})", describe(head));
    }
  }
  if (!is_commit(cached)) {
    throw rd::bad_input("it is not a folder, nor in the cache, and " + offline_reason_);
  }
  return cached;
}

std::optional<fs::path> HubRepository::find(const std::string& file) {
  fs::path path = folder_ / "snapshots" / commit_ / file;
  const fs::path absence = folder_ / ".no_exist" / commit_ / file;
  if (fs::exists(path)) {
    return path;
  }
  if (!offline_reason_.empty() || fs::exists(absence)) {
    return std::nullopt;
  }
  const HttpResponse head = http_head(url(commit_, file), token_);
  if (head.status == 404) {
    if (head.header("x-error-code") == "EntryNotFound") {
      std::error_code read_only_cache;
      fs::create_directories(absence.parent_path(), read_only_cache);
      const std::ofstream marker(absence);
    }
    return std::nullopt;
  }
  const std::string hash = content_hash(head);
  if (!succeeded(head) || hash.empty()) {
    offline_reason_ = fmt::format("the hub did not give {} ({})", file, describe(head));
    return std::nullopt;
  }

  const File held = lock(folder_.parent_path() / ".locks" / folder_.filename() / (hash + ".lock"));
  if (!fs::exists(folder_ / "blobs" / hash)) {
    download(file, head, hash);
  }
  if (!fs::exists(path)) {
    fs::create_directories(path.parent_path());
    fs::remove(path);  // It may be a link to a blob that is gone.
    fs::create_symlink(fs::path("../../blobs") / hash, path);
  }
  return path;
}

void HubRepository::download(
    const std::string& file, const HttpResponse& head, const std::string& hash) const {
  const fs::path blob = folder_ / "blobs" / hash;
  const fs::path draft = blob.string() + ".incomplete";
  const std::string label = fmt::format("downloading {}/{}", id_, file);
  const std::string stated_size =
      linked_header(head, "x-linked-size", head.status == 200 ? "content-length" : "");
  const uint64_t size = std::strtoull(stated_size.c_str(), nullptr, 10);
  try {
    const File output = open_to_write(draft);
    crypto_hash_sha256_state digest;
    crypto_hash_sha256_init(&digest);
    uint64_t done = 0;
    const HttpResponse response = http_get(url(commit_, file), token_, [&](std::string_view part) {
      crypto_hash_sha256_update(
          &digest, reinterpret_cast<const uint8_t*>(part.data()), part.size());
      done += part.size();
      rd::progress(label, done, size);
      return std::fwrite(part.data(), 1, part.size(), output.get()) == part.size();
    });
    if (std::fflush(output.get()) != 0 || std::ferror(output.get()) != 0 ||
        fsync(fileno(output.get())) != 0) {
      throw rd::Error(RD_FATAL, "cannot write " + draft.string() + "; is the disk full?");
    }
    if (!succeeded(response)) {
      throw rd::Error(
          RD_FATAL, fmt::format("{} failed ({}); try again", label, describe(response)));
    }
    // A large file is named by its SHA-256, and a small one by git's SHA-1.
    const bool is_sha256 = matches(hash, "[0-9a-f]{64}");
    if ((size != 0 && done != size) || (is_sha256 && hex_digest(digest) != hash)) {
      throw rd::Error(RD_FATAL, label + " gave other bytes than the hub described; try again");
    }
    fs::rename(draft, blob);
  } catch (...) {
    std::error_code ignored;
    fs::remove(draft, ignored);
    throw;
  }
}

std::string HubRepository::absence_hint() const {
  return offline_reason_.empty() ? "" : " in the cache, and " + offline_reason_;
}

}  // namespace vlm
