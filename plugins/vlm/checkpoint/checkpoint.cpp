#include "checkpoint/checkpoint.hpp"

#include <redraft/sdk/hub/repository.hpp>
#include <set>

#include "checkpoint/json.hpp"

namespace vlm {
namespace {

namespace fs = std::filesystem;

std::set<std::string> read_shard_names(const Json& index) {
  std::set<std::string> names;
  for (const std::string name : index.at("weight_map")) {
    if (name.find('/') != std::string::npos) {
      throw rd::bad_input("its index names the shard " + name + ", which is in another folder");
    }
    names.insert(name);
  }
  if (names.empty()) {
    throw rd::bad_input("its index names no shards");
  }
  return names;
}

}  // namespace

Checkpoint::Checkpoint(
    const std::string& name,
    const std::string& revision,
    const std::string& main_file,
    std::optional<double> patience)
    : name_(name) {
  if (!fs::path(name).is_absolute()) {
    repository_ = std::make_shared<rd::hub::Repository>(rd::hub::Request{
        .id = name,
        .revision = revision,
        .main_file = main_file,
        .timeout = std::optional<rd::http::Seconds>(patience)});
  } else if (!fs::is_directory(name)) {
    throw rd::bad_input("it is not a folder; expected one that holds " + main_file);
  }
}

std::string Checkpoint::commit() const {
  return repository_ ? repository_->commit() : "";
}

std::optional<fs::path> Checkpoint::find(const std::string& file) {
  std::optional<fs::path> path = repository_ ? repository_->find(file) : fs::path(name_) / file;
  if (!path || !fs::is_regular_file(*path)) {
    return std::nullopt;
  }
  if (std::ranges::count(files_used_, *path) == 0) {
    files_used_.push_back(*path);
  }
  return path;
}

fs::path Checkpoint::require(const std::string& file) {
  const std::optional<fs::path> path = find(file);
  if (!path) {
    throw rd::bad_input("it has no " + file + (repository_ ? repository_->absence_hint() : ""));
  }
  return *path;
}

std::vector<fs::path> Checkpoint::weight_files() {
  const std::string whole = "model.safetensors";
  if (const auto path = find(whole)) {
    return {*path};
  }
  const std::optional<fs::path> index = find(whole + ".index.json");
  if (!index) {
    return {require(whole)};
  }
  std::vector<fs::path> shards;
  for (const std::string& name : read_json(*index, read_shard_names)) {
    shards.push_back(require(name));
  }
  return shards;
}

std::string read_text(const fs::path& path) {
  std::ifstream file(path);
  if (!file) {
    throw rd::Error(RD_FATAL, "cannot read " + path.string() + "; check its permissions");
  }
  return {std::istreambuf_iterator<char>(file), {}};
}

void write_text(const fs::path& path, std::string_view text) {
  std::ofstream file(path);
  file << text;
  file.close();
  if (!file) {
    throw rd::Error(RD_FATAL, "cannot write " + path.string() + "; is the disk full?");
  }
}

}  // namespace vlm
