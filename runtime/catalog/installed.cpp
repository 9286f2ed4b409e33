#include "catalog/installed.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/console.hpp"
#include "base/paths.hpp"
#include "catalog/identity.hpp"
#include "config/toml.hpp"

namespace redraft::package {

namespace {

namespace fs = std::filesystem;

std::vector<fs::path> subfolders(const fs::path& folder) {
  std::vector<fs::path> found;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(folder, absent)) {
    if (entry.is_directory(absent) && !entry.path().filename().native().starts_with('.')) {
      found.push_back(entry.path());
    }
  }
  std::ranges::sort(found);
  return found;
}

}  // namespace

fs::path installed_folder() {
  return redraft_home() / "plugins";
}

std::vector<Slot> slots() {
  std::vector<Slot> found;
  for (const fs::path& plugin : subfolders(installed_folder())) {
    if (std::error_code absent; fs::exists(plugin / "plugin.toml", absent)) {
      found.push_back({plugin.filename(), "", plugin});
      continue;
    }
    for (const fs::path& version : subfolders(plugin)) {
      found.push_back({plugin.filename(), version.filename(), version});
    }
  }
  return found;
}

void check_was_installed(const Slot& slot) {
  if (slot.version.empty() || !fs::exists(slot.folder / receipt_path)) {
    throw UsageError(
        {slot.folder},
        "this was not put here by `redraft plugin install`; move it out, and install it");
  }
}

Manifest read_installed(const Slot& slot) {
  check_was_installed(slot);
  check_name_is_free(slot.name, {slot.folder});
  Manifest manifest = read_manifest(slot.folder / "plugin.toml");
  if (manifest.name != slot.name || manifest.version != slot.version) {
    throw UsageError(
        {slot.folder}, "its name or version was altered since it was installed; install it again");
  }
  manifest.installed = read_receipt(slot.folder);
  return manifest;
}

Installation read_receipt(const fs::path& folder) {
  const Setting root = read_toml(folder / receipt_path);
  check_format(root);
  return {root.at("source").text(), root.at("signer").text(), root.at("trusted").boolean()};
}

std::string to_text(const Installation& installation) {
  return to_toml(
      {{"format", 1},
       {"source", installation.source},
       {"signer", installation.signer},
       {"trusted", installation.trusted}});
}

void check_name_is_free(const std::string& name, const Location& where) {
  if (fs::exists(own_folder() / "plugins" / name / "plugin.toml")) {
    throw UsageError(
        where,
        fmt::format(
            "'{}' is the name of one of redraft's own plugins; rename this one, or put it first "
            "for one run with --plugin-path",
            name));
  }
}

Index check_unaltered(const Manifest& manifest, CheckDepth depth) {
  constexpr uint64_t large_bytes = uint64_t{4} << 20;
  Index index = read_index(manifest.folder);
  const auto refuse = [&](const std::string& path, std::string_view change) {
    throw UsageError(
        {manifest.folder / path},
        fmt::format(
            "this file was {} since {} {} was installed; install it again, or work on a copy with "
            "--plugin-path",
            change,
            manifest.name,
            manifest.version));
  };
  for (const File& file : index.files) {
    const fs::path path = manifest.folder / file.path;
    if (!fs::is_regular_file(path)) {
      refuse(file.path, "removed");
    }
    const bool hashed = depth == CheckDepth::full || file.size < large_bytes;
    if (fs::file_size(path) != file.size || (hashed && sha256_of(path) != file.sha256)) {
      refuse(file.path, "altered");
    }
  }
  for (const std::string& path : select_files(manifest).taken) {
    if (!std::ranges::binary_search(index.files, path, {}, &File::path)) {
      refuse(path, "added");
    }
  }
  return index;
}

bool has_users_changes(const fs::path& folder) try {
  const Index index = read_index(folder);
  return std::ranges::any_of(fs::recursive_directory_iterator(folder), [&](const fs::path& path) {
    const fs::path name = path.lexically_relative(folder);
    if (fs::is_directory(fs::symlink_status(path)) || *name.begin() == ".redraft" ||
        name.parent_path().filename() == "__pycache__") {
      return false;
    }
    const auto file = std::ranges::lower_bound(index.files, name.native(), {}, &File::path);
    return file == index.files.end() || file->path != name.native() || !fs::is_regular_file(path) ||
           sha256_of(path) != file->sha256;
  });
} catch (const UsageError&) {
  return true;
}

std::string provenance(const Manifest& manifest) {
  std::vector<std::string> parts;
  if (const auto& installed = manifest.installed) {
    parts.push_back("installed from " + installed->source);
    parts.push_back(installed->signer.empty() ? "not signed" : "signed by " + installed->signer);
    if (installed->trusted) {
      parts.emplace_back("trusted");
    }
  } else {
    parts.push_back(is_own(manifest) ? "part of redraft" : "from " + manifest.folder.string());
  }
  if (manifest.code().empty()) {
    parts.emplace_back("no code");
  } else if (!manifest.python.empty() || !manifest.trusted()) {
    parts.emplace_back("isolated");
  }
  if (!manifest.environment.empty()) {
    parts.push_back(fmt::format("reads ${}", fmt::join(manifest.environment, " $")));
  }
  return console::printable(fmt::format("{}", fmt::join(parts, ", ")));
}

}  // namespace redraft::package
