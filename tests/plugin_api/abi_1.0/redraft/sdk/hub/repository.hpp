// Models and data sets from the Hugging Face hub. Needs libcurl and libsodium.
#pragma once

#include <sodium.h>

#include <redraft/sdk/http/blocking.hpp>
#include <redraft/sdk/hub/cache.hpp>
#include <regex>

namespace rd::hub {

namespace detail {

inline bool matches(const std::string& text, const char* pattern) {
  return std::regex_match(text, std::regex(pattern, std::regex::icase));
}

inline bool is_commit(const std::string& text) {
  return matches(text, "[0-9a-f]{40}");
}

/// A large file's own headers are those of the storage that the hub redirects to.
inline std::string linked_header(
    const http::Response& head, const char* linked, const char* plain) {
  return head.header(head.headers.contains(linked) ? linked : plain);
}

inline std::string content_hash(const http::Response& head) {
  const std::string etag = linked_header(head, "x-linked-etag", "etag");
  std::smatch match;
  std::regex_match(etag, match, std::regex(R"re((?:W/)?"?([\w-]+)"?)re"));
  return match.empty() ? "" : match.str(1);
}

inline bool succeeded(const http::Response& response) {
  return response.status >= 200 && response.status < 400;
}

inline bool lacks_file(const http::Response& response) {
  return response.status == 404 && response.header("x-error-code") == "EntryNotFound";
}

inline std::string describe(const http::Response& response) {
  return response.status == 0 ? response.reason : "HTTP " + std::to_string(response.status);
}

inline std::string hex_digest(crypto_hash_sha256_state& state) {
  std::array<uint8_t, crypto_hash_sha256_BYTES> digest{};
  crypto_hash_sha256_final(&state, digest.data());
  std::array<char, 2 * crypto_hash_sha256_BYTES + 1> hex{};
  return sodium_bin2hex(hex.data(), hex.size(), digest.data(), digest.size());
}

}  // namespace detail

enum class Kind { model, dataset };

struct Request {
  std::string id;
  std::string revision = "main";
  Kind kind = Kind::model;

  /// The hub names the revision's commit when asked about a file, and this is the one asked about.
  std::string main_file = "config.json";

  /// Bounds each request, downloads included. After one that fails, only the cache is used.
  std::optional<http::Seconds> timeout;
};

/// One revision of a repository, read through the cache that huggingface_hub keeps. Without a
/// network, it is what that cache holds. Messages call the repository "it".
class Repository {
 public:
  /// Throws RD_BAD_INPUT when it is neither on the hub nor in the cache.
  explicit Repository(const Request& request)
      : id_(request.id), kind_(request.kind), http_(detail::read_token(), request.timeout) {
    if (!detail::matches(id_, R"(\w[\w.-]*(/\w[\w.-]*)?)")) {
      throw bad_input("it is neither a folder nor a hub id, which looks like owner/name");
    }
    if (!detail::matches(request.revision, R"(\w[\w.+-]*(/\w[\w.+-]*)*)")) {
      throw bad_option("revision", "expected the name of a branch, tag or commit");
    }
    folder_ = detail::cache_folder() /
              (kind_name() + "s--" + std::regex_replace(id_, std::regex("/"), "--"));
    if (detail::matches(http::environment("HF_HUB_OFFLINE"), "1|on|yes|true")) {
      offline_reason_ = "HF_HUB_OFFLINE is set";
    }
    commit_ = detail::is_commit(request.revision) ? request.revision : resolve(request);
  }

  const std::string& commit() const { return commit_; }

  /// The repository's folder in the cache, and the one in it that `find` puts files under.
  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path snapshot() const { return folder_ / "snapshots" / commit_; }

  /// The file's place in the cache, after downloading it if need be. Absent if there is no such
  /// file.
  std::optional<std::filesystem::path> find(const std::string& file) {
    namespace fs = std::filesystem;
    const fs::path name = fs::path(file).lexically_normal();
    if (name.empty() || name.is_absolute() || *name.begin() == "..") {
      throw bad_input("'" + file + "' is outside the repository");
    }
    fs::path path = snapshot() / name;
    const fs::path absence = folder_ / ".no_exist" / commit_ / name;
    if (fs::exists(path)) {
      return path;
    }
    if (!offline_reason_.empty() || fs::is_regular_file(absence)) {
      return std::nullopt;
    }
    const http::Response head = http_.head(url(commit_, name));
    if (head.status == 404) {
      if (detail::lacks_file(head)) {
        std::error_code read_only_cache;
        fs::create_directories(absence.parent_path(), read_only_cache);
        const std::ofstream marker(absence);
      }
      return std::nullopt;
    }
    const std::string hash = detail::content_hash(head);
    if (!detail::succeeded(head) || hash.empty()) {
      offline_reason_ = "the hub did not give " + file + " (" + detail::describe(head) + ")";
      return std::nullopt;
    }

    const fs::path blob = folder_ / "blobs" / hash;
    const detail::File held =
        detail::lock(folder_.parent_path() / ".locks" / folder_.filename() / (hash + ".lock"));
    if (!fs::exists(blob)) {
      download(name, head, blob);
    }
    if (!fs::exists(path)) {
      fs::create_directories(path.parent_path());
      fs::remove(path);  // It may be a link to a blob that is gone.
      fs::create_symlink(blob.lexically_relative(path.parent_path()), path);
    }
    return path;
  }

  /// A reply of the hub's API about this repository, such as that to "tree/main". Absent when the
  /// hub does not give it.
  std::optional<http::Response> ask(const std::string& route) {
    constexpr size_t most_bytes = 64 << 20;
    if (!offline_reason_.empty()) {
      return std::nullopt;
    }
    std::string body;
    const std::string url = detail::endpoint() + "/api/" + kind_name() + "s/" + id_ + "/" + route;
    http::Response response = http_.get(
        url, [&](std::string_view part) { return body.append(part).size() < most_bytes; });
    if (!response.ok()) {
      offline_reason_ = explain(response, commit_);
      return std::nullopt;
    }
    response.body = std::move(body);
    return response;
  }

  /// To end a message about something that `find` or `ask` did not give.
  std::string absence_hint() const {
    return offline_reason_.empty() ? "" : " in the cache, and " + offline_reason_;
  }

 private:
  std::string kind_name() const { return kind_ == Kind::model ? "model" : "dataset"; }

  std::string url(const std::string& revision, const std::filesystem::path& file) const {
    std::string url = detail::endpoint() + (kind_ == Kind::model ? "/" : "/datasets/") + id_ +
                      "/resolve/" + http::url_escape(revision);
    for (const std::filesystem::path& part : file) {
      url += "/" + http::url_escape(part);
    }
    return url;
  }

  std::string explain(const http::Response& failure, const std::string& revision) const {
    if (failure.status != 401 && failure.status != 403 && failure.status != 404) {
      return "the hub cannot be reached (" + detail::describe(failure) + ")";
    }
    return "the hub answered " + detail::describe(failure) + " for revision " + revision +
           "; check the spelling and, for a private or gated " + kind_name() + ", HF_TOKEN";
  }

  std::string resolve(const Request& request) {
    const std::filesystem::path ref = folder_ / "refs" / request.revision;
    std::string cached = detail::first_word(ref);
    if (offline_reason_.empty()) {
      const http::Response head = http_.head(url(request.revision, request.main_file));
      std::string commit = head.header("x-repo-commit");
      if ((detail::succeeded(head) || detail::lacks_file(head)) && detail::is_commit(commit)) {
        if (commit != cached) {
          detail::write_atomically(ref, commit);
        }
        return commit;
      }
      offline_reason_ = explain(head, request.revision);
    }
    if (!detail::is_commit(cached)) {
      throw bad_input("it is not on disk, nor in the cache, and " + offline_reason_);
    }
    return cached;
  }

  void download(
      const std::string& file,
      const http::Response& head,
      const std::filesystem::path& blob) const {
    const std::filesystem::path draft = blob.string() + ".incomplete";
    const std::string label = "downloading " + id_ + "/" + file;
    const std::string stated_size =
        detail::linked_header(head, "x-linked-size", head.status == 200 ? "content-length" : "");
    const uint64_t size = std::strtoull(stated_size.c_str(), nullptr, 10);
    try {
      const detail::File output = detail::open_to_write(draft);
      crypto_hash_sha256_state digest;
      crypto_hash_sha256_init(&digest);
      uint64_t done = 0;
      const http::Response response = http_.get(url(commit_, file), [&](std::string_view part) {
        crypto_hash_sha256_update(
            &digest, reinterpret_cast<const uint8_t*>(part.data()), part.size());
        done += part.size();
        progress(label, done, size);
        return std::fwrite(part.data(), 1, part.size(), output.get()) == part.size();
      });
      if (std::fflush(output.get()) != 0 || std::ferror(output.get()) != 0 ||
          fsync(fileno(output.get())) != 0) {
        throw Error(RD_FATAL, "cannot write " + draft.string() + "; is the disk full?");
      }
      if (!detail::succeeded(response)) {
        throw Error(RD_FATAL, label + " failed (" + detail::describe(response) + "); try again");
      }
      // A large file is named by its SHA-256, and a small one by git's SHA-1.
      const std::string hash = blob.filename();
      const bool is_sha256 = detail::matches(hash, "[0-9a-f]{64}");
      if ((size != 0 && done != size) || (is_sha256 && detail::hex_digest(digest) != hash)) {
        throw Error(RD_FATAL, label + " gave other bytes than the hub described; try again");
      }
      std::filesystem::rename(draft, blob);
    } catch (...) {
      std::error_code ignored;
      std::filesystem::remove(draft, ignored);
      throw;
    }
  }

  std::string id_;
  Kind kind_;
  http::Blocking http_;
  std::filesystem::path folder_;
  std::string offline_reason_;  // Empty while the hub answers.
  std::string commit_;
};

}  // namespace rd::hub
