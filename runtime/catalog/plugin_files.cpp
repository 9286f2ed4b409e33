#include "catalog/plugin_files.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <fnmatch.h>
#include <sodium.h>

#include <fstream>
#include <set>

#include "base/console.hpp"
#include "base/paths.hpp"
#include "base/writing.hpp"
#include "catalog/folder_contents.hpp"
#include "catalog/function.hpp"
#include "config/toml.hpp"

namespace redraft::package {

namespace {

namespace fs = std::filesystem;

constexpr std::array junk_folders{".*", "build", "__pycache__", "node_modules", "*.egg-info"};

/// The files that mark a build, a cache, a Python environment or a run, whatever its folder's name.
constexpr std::array junk_marks{
    "CMakeCache.txt",
    "CACHEDIR.TAG",
    "pyvenv.cfg",
    "conda-meta",
    run_layout::database,
    run_layout::own_files};

constexpr std::array junk_files{
    ".*",
    "*~",
    "*.o",
    "*.pyc",
    "*.rdplugin",
    "*.env",
    "*.env.*",
    "*.key",
    "*.log",
    "nohup.out",
    "slurm-*.out"};

/// What some runs write besides the names of `run_layout`.
constexpr std::array run_extras{"run.sqlite*", "calls.sqlite*", "request.json", "tensorboard"};

bool matches(const fs::path& path, std::span<const char* const> patterns) {
  return std::ranges::any_of(patterns, [&](const char* pattern) {
    return fnmatch(pattern, path.filename().c_str(), FNM_CASEFOLD | FNM_EXTMATCH) == 0;
  });
}

bool is_same(const fs::path& one, const fs::path& other) {
  std::error_code absent;
  return fs::equivalent(one, other, absent);
}

bool is_junk_folder(const fs::path& folder) {
  std::error_code unreadable;
  const auto has = [&](const char* mark) { return fs::exists(folder / mark, unreadable); };
  return matches(folder, junk_folders) || std::ranges::any_of(junk_marks, has) ||
         is_same(folder, redraft_home());
}

bool is_junk_file(const fs::path& file) {
  return matches(file, junk_files) || is_same(file, "/dev/stdout") || is_same(file, "/dev/stderr");
}

/// For a plugin's folder that is a run's folder too.
bool is_of_run(const fs::path& path) {
  const bool named_so = matches(path, run_layout::entries) ||
                        matches(path, run_layout::edit_pictures) || matches(path, run_extras);
  return named_so && fs::exists(path.parent_path() / run_layout::database);
}

bool is_secret_or_report(const fs::path& file) {
  std::string start(4096, '\0');
  std::ifstream(file, std::ios::binary).read(start.data(), std::ssize(start));
  const auto has = [&](std::string_view mark) { return start.find(mark) != std::string::npos; };
  return has("PRIVATE KEY-----") || has(secret_key_mark) ||
         (file.extension() == ".html" && has(run_layout::page_mark));
}

/// Each of `left_out` as the highest folder from which nothing is taken.
std::vector<std::string> by_folder(
    const std::vector<std::string>& left_out, const std::vector<std::string>& taken) {
  std::set<std::string> names;
  for (const std::string& path : left_out) {
    size_t end = path.find('/');
    for (; end != std::string::npos; end = path.find('/', end + 1)) {
      const std::string folder = path.substr(0, end + 1);
      const auto next = std::ranges::lower_bound(taken, folder);
      if (next == taken.end() || !next->starts_with(folder)) {
        break;
      }
    }
    names.insert(path.substr(0, end));
  }
  return {names.begin(), names.end()};
}

/// A large file is read only when it has been written since the last time.
std::string remembered_sha256(const fs::path& file) {
  constexpr uintmax_t large = 16 << 20;
  if (fs::file_size(file) < large) {
    return sha256_of(file);
  }
  const fs::path note = redraft_home() / "cache" / "sha256" / remembered_digest(file);
  std::string hash;
  if (std::ifstream(note) >> hash && hash.size() == size_t{2} * crypto_hash_sha256_BYTES) {
    return hash;
  }
  hash = sha256_of(file);
  keep_note(note, hash);
  return hash;
}

class Sha256 {
 public:
  Sha256() { crypto_hash_sha256_init(&state_); }

  void add(std::string_view bytes) {
    const auto* data = reinterpret_cast<const unsigned char*>(bytes.data());
    crypto_hash_sha256_update(&state_, data, bytes.size());
  }

  std::string finish() {
    std::array<unsigned char, crypto_hash_sha256_BYTES> hash{};
    crypto_hash_sha256_final(&state_, hash.data());
    return to_hex(hash);
  }

 private:
  crypto_hash_sha256_state state_{};
};

}  // namespace

bool is_by_product(const fs::directory_entry& entry) {
  std::error_code broken;
  return (entry.is_directory(broken) ? is_junk_folder(entry) : is_junk_file(entry)) ||
         is_of_run(entry) ||
         (entry.path().extension() == ".html" && entry.is_regular_file(broken) &&
          is_secret_or_report(entry));
}

bool is_experiment(const fs::path& file) {
  try {
    if (file.extension() != ".toml" || !fs::is_regular_file(file)) {
      return false;
    }
    const Setting root = read_toml(file);
    const auto is_stage = [](const Setting& stage) {
      return std::set<std::string>{"eval", "generate", "rl", "sft"}.contains(
          stage.text_or("kind", ""));
    };
    const auto is_toml = [](const Setting& name) { return name.text().ends_with(".toml"); };
    return (root.find("stages") != nullptr &&
            std::ranges::any_of(root.at("stages").elements(), is_stage)) ||
           (root.find("include") != nullptr &&
            std::ranges::any_of(root.at("include").elements(), is_toml));
  } catch (const UsageError&) {
    return false;
  }
}

Selection select_files(const Manifest& manifest, const PathTest& unwanted) {
  Selection selection;
  const fs::path& folder = manifest.folder;
  const std::array essentials{folder / "plugin.toml", manifest.code(), manifest.planner};
  const auto stays_out = [&](const fs::directory_entry& entry) {
    std::error_code broken;
    const auto is_it = [&](const fs::path& essential) { return is_same(entry, essential); };
    return std::ranges::none_of(essentials, is_it) &&
           (is_by_product(entry) || (unwanted && unwanted(entry)) ||
            (entry.is_regular_file(broken) && is_secret_or_report(entry)));
  };
  for (fs::recursive_directory_iterator entry(folder), end; entry != end; ++entry) {
    const std::string name = entry->path().lexically_relative(folder);
    std::error_code broken;
    if (stays_out(*entry)) {
      entry.disable_recursion_pending();
      selection.left_out.push_back(name);
    } else if (entry->is_regular_file(broken)) {
      selection.taken.push_back(name);
    } else if (entry->is_symlink() || !entry->is_directory()) {
      selection.odd.push_back(name);
    }
  }
  for (const fs::path& essential : essentials) {
    const std::string name = essential.lexically_relative(folder);
    if (fs::is_regular_file(essential) && std::ranges::count(selection.taken, name) == 0) {
      selection.taken.push_back(name);
    }
  }
  std::ranges::sort(selection.taken);
  std::ranges::sort(selection.odd);
  selection.left_out = by_folder(selection.left_out, selection.taken);
  return selection;
}

std::string working_digest(const Manifest& manifest) {
  std::vector<File> files;
  const auto add = [&](const std::string& path) {
    files.push_back({.path = path, .sha256 = remembered_sha256(manifest.folder / path)});
  };
  if (manifest.is_function) {
    std::ranges::for_each(files_of_function(manifest), add);
  } else {
    std::ranges::for_each(select_files(manifest, is_experiment).taken, add);
  }
  return digest_of(files);
}

std::vector<File> describe(const fs::path& folder, const std::vector<std::string>& paths) {
  std::vector<File> files;
  for (const std::string& path : paths) {
    const fs::path file = folder / path;
    const fs::perms executable = fs::status(file).permissions() & fs::perms::owner_exec;
    files.push_back({path, fs::file_size(file), sha256_of(file), executable != fs::perms::none});
  }
  return files;
}

void write_file(
    const fs::path& folder,
    const File& file,
    const std::function<void(const BlockUser&)>& produce) {
  const fs::path path = folder / file.path;
  fs::create_directories(path.parent_path());
  put_file(path, [&](std::ostream& stream) {
    produce([&](std::string_view block) {
      console::throw_if_cancelled();
      stream << block;
    });
  });
  if (file.executable) {
    const auto everyone = fs::perms::owner_exec | fs::perms::group_exec | fs::perms::others_exec;
    fs::permissions(path, everyone, fs::perm_options::add);
  }
}

void write_text(const fs::path& folder, std::string_view path, std::string_view text) {
  write_file(folder, {std::string(path)}, [&](const BlockUser& write) { write(text); });
}

std::string sha256_of(const fs::path& file) {
  Sha256 hash;
  read_blocks(file, [&](std::string_view block) { hash.add(block); });
  return hash.finish();
}

std::string digest_of(const std::vector<File>& files) {
  Sha256 hash;
  for (const File& file : files) {
    hash.add(fmt::format("{}  {}\n", file.sha256, file.path));
  }
  return hash.finish();
}

std::string to_hex(std::span<const unsigned char> bytes) {
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

bool is_inside(const fs::path& path, const fs::path& folder) {
  const fs::path relative = fs::relative(path, folder);
  return !relative.empty() && *relative.begin() != "..";
}

}  // namespace redraft::package
