#include "folders/saved_dataset.hpp"

#include <fstream>
#include <nlohmann/json.hpp>
#include <redraft/cxx/error.hpp>

namespace files {
namespace {

/// The names in the list `key` of a JSON file, or under `inner` in its elements.
std::vector<std::string> names_listed(
    Folder& folder, const std::filesystem::path& name, const char* key, const char* inner) {
  std::vector<std::string> names;
  try {
    const auto json = nlohmann::json::parse(std::ifstream(folder.fetch(name)));
    for (const nlohmann::json& element : json.at(key)) {
      names.push_back(inner != nullptr ? element.at(inner) : element);
    }
  } catch (const nlohmann::json::exception&) {
    names.clear();
  }
  const auto leaves = [](const std::string& it) { return it == ".." || it.find('/') != it.npos; };
  if (names.empty() || std::ranges::any_of(names, leaves)) {
    throw rd::bad_input(name.string() + " is not as save_to_disk writes it; copy the folder again");
  }
  return names;
}

std::vector<std::string> saved_files(Folder& folder, const std::filesystem::path& base) {
  std::vector<std::string> names =
      names_listed(folder, base / "state.json", "_data_files", "filename");
  for (std::string& name : names) {
    name = base / name;
  }
  return names;
}

}  // namespace

Splits saved_splits(Folder& folder) {
  Splits splits;
  if (folder.has("state.json") && folder.has("dataset_info.json")) {
    splits[""] = saved_files(folder, "");
  } else if (folder.has("dataset_dict.json")) {
    for (const std::string& split : names_listed(folder, "dataset_dict.json", "splits", nullptr)) {
      if (!folder.has(split + "/state.json")) {
        return {};  // The rows were saved in another way.
      }
      splits[split] = saved_files(folder, split);
    }
  }
  return splits;
}

}  // namespace files
