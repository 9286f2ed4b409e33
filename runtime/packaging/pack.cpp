#include "packaging/pack.hpp"

#include <fmt/format.h>

#include "catalog/function.hpp"
#include "catalog/installed.hpp"
#include "catalog/package_id.hpp"
#include "packaging/archive.hpp"
#include "packaging/git.hpp"
#include "packaging/signing.hpp"
#include "packaging/staging.hpp"

namespace redraft::package {

namespace {

namespace fs = std::filesystem;

std::string file_name(const Index& index) {
  const std::string platform = index.platform == any_platform ? "" : "-" + index.platform;
  return fmt::format("{}-{}{}{}", index.name, index.version, platform, package_extension);
}

/// Whether the file is a whole package of that plugin.
bool is_package_of(const fs::path& file, const std::string& name, const fs::path& stage) {
  try {
    stage_package(file, stage, [](const std::string& /*signer*/) {});
    return read_index(stage).name == name && !has_users_changes(stage);
  } catch (const UsageError&) {
    return false;
  }
}

/// Makes a plugin's folder for the function. Returns the files that git would not have shared.
std::vector<std::string> gather_function(const std::string& use, const fs::path& folder) {
  Setting table{"", {use}};
  table.children.push_back({"use", {use}, Setting::Shape::scalar, use});
  const auto& [manifest, text] = read_function(table);
  GitIgnore git(manifest.folder);
  std::vector<std::string> left_out;
  write_text(folder, "plugin.toml", text);
  for (const fs::path& file : files_of_function(manifest)) {
    if (git.ignores(manifest.folder / file) && file != manifest.python.filename()) {
      left_out.push_back(file);
    } else if (file != "plugin.toml") {
      fs::create_directories((folder / file).parent_path());
      fs::copy_file(manifest.folder / file, folder / file);
    }
  }
  return left_out;
}

}  // namespace

Packed pack(const PackOptions& options, const Catalog& catalog) {
  const bool into_folder = options.out.empty() || fs::is_directory(options.out);
  const fs::path destination = into_folder ? options.out : options.out.parent_path();
  const bool named_as_package = into_folder || options.out.extension() == package_extension;
  if (!named_as_package && is_inside(options.out, options.folder)) {
    throw UsageError(
        {options.out},
        fmt::format(
            "the next package would hold this one; end its name in {}, or put it outside the "
            "plugin's folder",
            package_extension));
  }
  const Scratch scratch(fs::current_path() / destination);
  const fs::path stage = scratch.stage();
  Packed packed;
  fs::path folder = options.folder;
  if (names_a_function(folder.native()) && !fs::is_directory(folder)) {
    folder = scratch / "function";
    packed.left_out = gather_function(options.folder, folder);
  }
  std::ranges::copy(stage_folder(folder, stage), std::back_inserter(packed.left_out));
  scratch.labelled(
      options.folder, [&] { packed.index = check_staged(stage, true, catalog, packed.left_out); });

  std::vector<std::string> records{std::string(index_path)};
  if (options.key) {
    const std::string text = read_text(stage / index_path);
    const std::string signature = sign(text, *options.key);
    packed.signer = verify(text, signature, *options.key);
    write_text(stage, signature_path, signature);
    records.emplace_back(signature_path);
  }
  std::vector<File> entries = describe(stage, records);
  entries.insert(entries.end(), packed.index.files.begin(), packed.index.files.end());
  const fs::path archive = scratch / file_name(packed.index);
  write_archive(archive, stage, entries);
  packed.file = into_folder ? destination / file_name(packed.index) : options.out;
  move_file(archive, packed.file, [&](const fs::path& old) {
    return is_package_of(old, packed.index.name, scratch / "old");
  });
  return packed;
}

}  // namespace redraft::package
