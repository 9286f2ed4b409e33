// Models and data sets from the Hugging Face hub. Needs libcurl and libsodium.
#pragma once

#include <redraft/sdk/hub/download.hpp>

namespace rd::hub {

namespace detail {

inline bool is_word_character(char letter) {
  const char lower = lower_letter(letter);
  return (lower >= 'a' && lower <= 'z') || (letter >= '0' && letter <= '9') || letter == '_';
}

/// Parts between slashes. Each starts with a word character, and may go on with `punctuation` too.
inline bool is_name(std::string_view text, std::string_view punctuation) {
  char before = '/';
  for (const char letter : text) {
    const bool separates = letter == '/' || punctuation.find(letter) != punctuation.npos;
    if (!is_word_character(letter) && (!separates || before == '/')) {
      return false;
    }
    before = letter;
  }
  return before != '/';
}

inline bool is_commit(const std::string& text) {
  return text.size() == 40 && text.find_first_not_of("0123456789abcdefABCDEF") == text.npos;
}

/// A large file's own headers are those of the storage that the hub redirects to.
inline std::string linked_header(
    const http::Response& head, const char* linked, const char* plain) {
  return head.header(head.headers.contains(linked) ? linked : plain);
}

/// Empty unless it is safe as a file's name.
inline std::string content_hash(const http::Response& head) {
  std::string etag = linked_header(head, "x-linked-etag", "etag");
  etag.erase(0, etag.starts_with("W/") ? 2 : 0);
  std::erase(etag, '"');
  const auto is_plain = [](char letter) { return is_word_character(letter) || letter == '-'; };
  return std::ranges::all_of(etag, is_plain) ? etag : "";
}

inline bool succeeded(const http::Response& response) {
  return response.status >= 200 && response.status < 400;
}

inline bool lacks_file(const http::Response& response) {
  return response.status == 404 && response.header("x-error-code") == "EntryNotFound";
}

inline uint64_t stated_size(const http::Response& head) {
  const char* plain = head.status == 200 ? "content-length" : "";
  return std::strtoull(linked_header(head, "x-linked-size", plain).c_str(), nullptr, 10);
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
      : id_(request.id),
        kind_(request.kind),
        http_(detail::read_token(), "huggingface.co", request.timeout) {
    if (!detail::is_name(id_, ".-") || std::ranges::count(id_, '/') > 1) {
      throw bad_input("it is neither a folder nor a hub id, which looks like owner/name");
    }
    if (!detail::is_name(request.revision, ".+-")) {
      throw bad_option("revision", "expected the name of a branch, tag or commit");
    }
    std::string name = kind_name() + "s--" + id_;
    if (const size_t slash = name.find('/'); slash != name.npos) {
      name.replace(slash, 1, "--");
    }
    folder_ = detail::cache_folder() / name;
    if (detail::is_on("HF_HUB_OFFLINE")) {
      offline_reason_ = "HF_HUB_OFFLINE is set";
    }
    commit_ = detail::is_commit(request.revision) ? request.revision : resolve(request);
  }

  const std::string& commit() const { return commit_; }

  /// The repository's folder in the cache, and the one in it that `find` puts files under.
  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path snapshot() const { return folder_ / "snapshots" / commit_; }

  /// The file's place in the cache, after downloading it if need be. Absent if there is no such
  /// file. Throws RD_BAD_INPUT when the hub gives nothing, and the cache has nothing either.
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
    if (detail::lacks_file(head)) {
      std::error_code read_only_cache;
      fs::create_directories(absence.parent_path(), read_only_cache);
      const std::ofstream marker(absence);
      return std::nullopt;
    }
    if (head.status == 404 && !head.headers.contains("x-error-code")) {
      return std::nullopt;  // From a mirror.
    }
    const std::string hash = detail::content_hash(head);
    if (!detail::succeeded(head) || hash.empty()) {
      offline_reason_ = explain(head, commit_);
      if (!fs::exists(snapshot())) {
        throw unavailable();
      }
      return std::nullopt;
    }

    const fs::path blob = folder_ / "blobs" / hash;
    const detail::File held =
        detail::lock(folder_.parent_path() / ".locks" / folder_.filename() / (hash + ".lock"));
    if (!fs::exists(blob)) {
      const std::string label = "downloading " + id_ + "/" + name.string();
      detail::Download{label, head.url, detail::stated_size(head), blob}.run(http_);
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
    http::Response response = http_.get(url, [&](uint64_t offset, std::string_view part) {
      return body.erase(offset).append(part).size() < most_bytes;
    });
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
    if (failure.header("x-error-code") == "GatedRepo") {
      return "it is gated: ask for access on its page on the hub, and put that account's token in "
             "HF_TOKEN";
    }
    if (failure.status == 429) {
      return "the hub takes no more requests for now (HTTP 429); try later, or set HF_TOKEN";
    }
    if (failure.status != 401 && failure.status != 403 && failure.status != 404) {
      return "the hub cannot be reached (" + failure.summary() + ")";
    }
    return "the hub answered " + failure.summary() + " for revision " + revision +
           "; check the spelling and, for a private or gated " + kind_name() + ", HF_TOKEN";
  }

  Error unavailable() const {
    return bad_input("it is not on disk, nor in the cache, and " + offline_reason_);
  }

  std::string resolve(const Request& request) {
    const std::filesystem::path ref = folder_ / "refs" / request.revision;
    std::string cached = detail::first_word(ref);
    if (offline_reason_.empty()) {
      // A busy hub is not worth a long wait when the cache can answer.
      const auto patience = detail::is_commit(cached) ? http::Seconds(3) : request.timeout;
      const http::Response head = http_.head(url(request.revision, request.main_file), patience);
      std::string commit = head.header("x-repo-commit");
      if ((detail::succeeded(head) || detail::lacks_file(head)) && detail::is_commit(commit)) {
        if (commit != cached) {
          detail::write_atomically(ref, commit);
        }
        return commit;
      }
      if (head.status != 429 ||
          !detail::is_commit(cached)) {  // Else a missing file is worth a wait.
        offline_reason_ = explain(head, request.revision);
      }
    }
    if (!detail::is_commit(cached)) {
      throw unavailable();
    }
    return cached;
  }

  std::string id_;
  Kind kind_;
  http::Blocking http_;
  std::filesystem::path folder_;
  std::string offline_reason_;  // Empty while the hub answers.
  std::string commit_;
};

}  // namespace rd::hub
