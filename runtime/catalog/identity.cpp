#include "catalog/identity.hpp"

#include <fmt/format.h>

#include <map>
#include <redraft/cxx/stamp.hpp>

#include "base/digest.hpp"
#include "base/packed.hpp"
#include "base/paths.hpp"
#include "catalog/folder_contents.hpp"
#include "catalog/plugin_files.hpp"
#include "catalog/secrets.hpp"
#include "memory/host_image.hpp"

namespace redraft {

namespace {

namespace fs = std::filesystem;

Value essential(const Option& option, const Value& value) {
  if (value.kind() == RD_RECORD) {
    const std::vector<Option> keys = keys_of(option, value.record());
    return keys.empty() ? value : essentials(keys, value.record());
  }
  if (option.is_path() && fs::is_regular_file(value.text())) {
    return "a file with the digest " + remembered_digest(value.text());
  }
  return value;
}

/// By their dotted names, the paths and ids that bear on results.
void add_paths(
    const std::vector<Option>& options,
    const Record& values,
    const std::string& prefix,
    std::map<std::string, fs::path>& paths) {
  for (const Option& option : options) {
    const Value& value = values[option.name];
    if (option.operational || value.is_null()) {
      continue;
    }
    if (value.kind() == RD_RECORD) {
      add_paths(keys_of(option, value.record()), value.record(), prefix + option.name + ".", paths);
    } else if (option.is_path()) {
      paths[prefix + option.name] = value.text();
    }
  }
}

std::map<std::string, fs::path> paths_of(const Choice& choice) {
  std::map<std::string, fs::path> paths;
  add_paths(choice.component->options, choice.options, "", paths);
  return paths;
}

std::map<std::string, fs::path> named_folders(const Choice& choice) {
  std::map<std::string, fs::path> paths = paths_of(choice);
  std::erase_if(paths, [](const auto& entry) {
    return !entry.second.is_absolute() || !fs::is_directory(entry.second);
  });
  return paths;
}

}  // namespace

Record essentials(const std::vector<Option>& options, const Record& values) {
  Record kept;
  for (const Option& option : options) {
    const Value& value = values[option.name];
    if (!option.operational && !value.is_null() && value != option.default_value) {
      kept.set(option.name, essential(option, value));
    }
  }
  return kept;
}

Value essentials_of(const Choice& choice) {
  Record kept;
  for (const char* key : {"use", "backend", "sampling", "reasks", "structured", "background"}) {
    if (const Setting* setting = choice.table.find(key)) {
      kept.set(key, setting->value());
    }
  }
  for (const auto& [name, value] : essentials(choice.component->options, choice.options)) {
    kept.set(name, value);
  }
  return hide_secrets(*choice.component, kept);
}

Record folders_of(const Choice& choice) {
  Record folders;
  for (const auto& [option, folder] : named_folders(choice)) {
    folders.set(option, digests_of(folder, inputs_in(folder)));
  }
  for (const Option& option : choice.component->options) {
    const Value& path = choice.options[option.name];
    const bool is_default_path =
        option.is_path() && !path.is_null() && path == option.default_value;
    if (is_default_path && !option.operational && !is_own(*choice.plugin) &&
        fs::is_regular_file(path.text())) {
      folders.set(option.name, remembered_digest(path.text()));
    }
  }
  return folders;
}

std::string stamp_of_folders(const Choice& choice) {
  std::string stamps;
  for (const auto& [option, folder] : named_folders(choice)) {
    uint64_t stamp = 0;
    for (const fs::path& file : inputs_in(folder)) {
      stamp = rd::derive(rd::derive(stamp, file.native()), rd::stamp_of(folder / file));
    }
    stamps += fmt::format("{:x}", stamp);
  }
  return stamps;
}

bool is_own(const Manifest& plugin) {
  return package::is_inside(plugin.folder, own_folder());
}

Record code_of(const Manifest& plugin) {
  if (is_own(plugin) || plugin.code().empty()) {
    return {};
  }
  const fs::path code = plugin.code().lexically_relative(plugin.folder);
  std::vector<fs::path> files = inputs_in(plugin.folder);
  // What the manifest says counts through the options.
  std::erase_if(
      files, [](const auto& file) { return file == "plugin.toml" || file == "examples.toml"; });
  // Beside a config lie its data and whatever else its user works with.
  if (plugin.is_function || holds_a_config(plugin.folder)) {
    files = files_named_by(code, plugin.folder, std::move(files));
  }
  Record digests = digests_of(plugin.folder, files);
  digests.set(code.native(), "the code: " + remembered_digest(plugin.code()));
  return digests;
}

bool has_weights_elsewhere(const Choice& choice) {
  const auto paths = paths_of(choice);
  return paths.empty() ? !is_own(*choice.plugin)
                       : std::ranges::any_of(
                             paths, [](const auto& entry) { return entry.second.is_relative(); });
}

Record canonical(const Record& record) {
  std::vector<Record::Field> fields(record.begin(), record.end());
  std::erase_if(fields, [](const Record::Field& field) { return field.second.is_null(); });
  std::ranges::sort(fields, {}, &Record::Field::first);
  return Record(std::move(fields));
}

std::string digest_of_values(const Record& record) {
  const auto named = [](const Value& leaf) -> Value {
    if (leaf.kind() == RD_BYTES) {
      return Record{{"bytes", digest(leaf.bytes())}};
    }
    return leaf.kind() == RD_IMAGE ? Record{{"image", digest_of(leaf.image())}} : leaf;
  };
  const Packed packed = pack(map_leaves(canonical(record), named));
  return packed.attachments.empty() ? digest(packed.json) : "";
}

}  // namespace redraft
