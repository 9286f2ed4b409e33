#include "catalog/folder_contents.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <fstream>
#include <redraft/cxx/stamp.hpp>
#include <set>

#include "base/console.hpp"
#include "base/digest.hpp"
#include "base/parallel.hpp"
#include "base/paths.hpp"
#include "base/reading.hpp"
#include "base/writing.hpp"
#include "catalog/plugin_files.hpp"

namespace redraft {

namespace {

namespace fs = std::filesystem;

bool is_input(const fs::directory_entry& entry) {
  constexpr std::array notes{".out", ".err", ".ipynb"};
  return !package::is_by_product(entry) && !package::is_experiment(entry) &&
         entry.path().stem() != "README" &&
         std::ranges::count(notes, entry.path().extension()) == 0;
}

std::vector<std::string> split_at(const std::string& text, std::string_view marks) {
  std::vector<std::string> pieces;
  return boost::split(pieces, text, boost::is_any_of(marks));
}

class Mentions {
 public:
  /// In a library, strings end at zeros.
  void add(const std::string& code) {
    using std::string_view_literals::operator""sv;
    for (const std::string& line : split_at(code, "\n")) {
      const std::string statement = boost::trim_copy(line);
      if (statement.starts_with("import ") || statement.starts_with("from ") || in_import_) {
        std::ranges::copy(split_at(statement, " .,()"), std::inserter(modules_, modules_.end()));
        in_import_ = (in_import_ || statement.ends_with('(')) && !statement.ends_with(')');
      }
      for (const std::string& piece : split_at(line, "\"'/\0"sv)) {
        strings_.insert(piece);
        if (const size_t gap = piece.find_last_of("*}"); gap != std::string::npos) {
          strings_.insert(piece.substr(gap + 1));
        }
      }
    }
  }

  bool name(const fs::path& file) const {
    const auto is_named = [&](const fs::path& part) {
      const bool is_imported = modules_.contains(part.stem()) || strings_.contains(part.stem());
      return strings_.contains(part) || (file.extension() == ".py" && is_imported);
    };
    return std::ranges::any_of(file, is_named) ||
           (file.has_extension() && strings_.contains(file.extension()));
  }

 private:
  std::set<std::string> modules_;
  std::set<std::string> strings_;
  bool in_import_ = false;
};

}  // namespace

std::vector<fs::path> inputs_in(const fs::path& folder) {
  constexpr int deepest = 16;  // Links may form a cycle.
  std::vector<fs::path> files;
  fs::recursive_directory_iterator entry(
      folder,
      fs::directory_options::skip_permission_denied |
          fs::directory_options::follow_directory_symlink);
  for (; entry != fs::recursive_directory_iterator(); ++entry) {
    console::throw_if_cancelled();
    std::error_code broken;
    if (!is_input(*entry) || entry.depth() == deepest) {
      entry.disable_recursion_pending();
    } else if (entry->is_regular_file(broken)) {
      files.push_back(entry->path().lexically_relative(folder));
    }
  }
  std::ranges::sort(files);
  return files;
}

bool holds_a_config(const fs::path& folder) {
  return std::ranges::any_of(fs::directory_iterator(folder), package::is_experiment);
}

std::string remembered_digest(const fs::path& file) {
  constexpr uintmax_t large = 16 << 20;
  if (file_size(file) < large) {
    return digest_file(file);
  }
  const fs::path note = redraft_home() / "cache" / "digests" / digest(fs::canonical(file).native());
  const uint64_t stamp = rd::stamp_of(file);
  uint64_t noted_stamp = 0;
  std::string hash;
  if (std::ifstream(note) >> hash >> noted_stamp && noted_stamp == stamp) {
    return hash;
  }
  // A second write within the file system's tick would leave the stamp as it is.
  const bool has_settled =
      fs::file_time_type::clock::now() - last_write_time(file) > std::chrono::seconds(2);
  console::progress("reading " + file.string());
  hash = digest_file(file);
  if (has_settled) {
    keep_note(note, fmt::format("{} {}\n", hash, stamp));
  }
  return hash;
}

void keep_note(const fs::path& note, std::string_view text) {
  try {
    fs::create_directories(note.parent_path());
    put_file(note, text, [](const fs::path& /*note*/) { return true; });
  } catch (const std::system_error&) {
    return;  // A home that cannot be written only costs time.
  }
}

Record digests_of(const fs::path& folder, const std::vector<fs::path>& files) {
  std::vector<Record::Field> digests(files.size());
  parallel_for(files.size(), 8, [&](size_t i) {
    console::throw_if_cancelled();
    digests[i] = {files[i], remembered_digest(folder / files[i])};
  });
  return Record(std::move(digests));
}

std::vector<fs::path> files_named_by(
    const fs::path& code, const fs::path& folder, std::vector<fs::path> files) {
  std::erase(files, code);
  std::vector named{code};
  Mentions mentions;
  for (size_t next = 0; next < named.size(); ++next) {
    if (next == 0 || named[next].extension() == ".py") {
      mentions.add(read_text(folder / named[next]));
      const auto found =
          std::ranges::partition(files, [&](const fs::path& file) { return !mentions.name(file); });
      named.insert(named.end(), found.begin(), found.end());
      files.erase(found.begin(), found.end());
    }
  }
  std::ranges::sort(named);
  return named;
}

}  // namespace redraft
