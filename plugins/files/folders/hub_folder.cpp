#include <nlohmann/json.hpp>
#include <redraft/sdk/hub/repository.hpp>
#include <set>
#include <sstream>

#include "folders/folder.hpp"

namespace files {
namespace {

// Not rd::Json, which keeps the order of keys and so looks for each one by one.
using Json = nlohmann::json;

/// The query of the next page's address, which is all that we take from it: a mirror may name
/// another host there.
std::string next_query(const std::string& links) {
  const size_t end = links.rfind('>', links.find("rel=\"next\""));
  const size_t start = links.find('?', links.rfind('<', end));
  const bool found = links.find("rel=\"next\"") != std::string::npos && start < end;
  return found ? links.substr(start, end - start) : "";
}

/// One file of the API's listing, as huggingface_hub caches it.
Json cached_entry(const Json& file) {
  Json entry{{"size", file.at("size")}, {"blob_id", file.at("oid")}};
  if (const Json large = file.value("lfs", Json()); large.is_object()) {
    entry["lfs_sha256"] = large.at("oid");
    entry["lfs_size"] = large.at("size");
  }
  if (const Json hash = file.value("xetHash", Json()); hash.is_string()) {
    entry["xet_hash"] = hash;
  }
  return entry;
}

class HubFolder final : public Folder {
 public:
  HubFolder(const std::string& id, const std::string& revision)
      : id_(id), repository_({id, revision, rd::hub::Kind::dataset, "README.md"}) {
    const std::filesystem::path cache =
        repository_.folder() / "trees" / (repository_.commit() + ".json");
    auto tree = Json::parse(std::ifstream(cache), nullptr, false);
    if (!tree.is_object() || tree["format_version"] != 1) {
      tree = {{"format_version", 1}, {"files", download_listing()}};
      rd::hub::detail::write_atomically(cache, tree.dump());
    }
    for (const auto& [name, entry] : tree["files"].items()) {
      names_.insert(name);
    }
  }

  std::vector<std::string> list(int /*depth*/) const override {
    return {names_.begin(), names_.end()};
  }

  bool has(const std::string& name) const override {
    return names_.contains(std::filesystem::path(name).lexically_normal());
  }

  std::filesystem::path fetch(const std::string& name) override {
    if (!has(name)) {
      throw rd::bad_input(id_ + " has no file " + name);
    }
    const std::optional<std::filesystem::path> path = repository_.find(name);
    if (!path) {
      throw rd::Error(RD_FATAL, id_ + " has no " + name + repository_.absence_hint());
    }
    return *path;
  }

 private:
  Json download_listing() {
    Json listing = Json::object();
    std::set<std::string> asked{""};
    for (std::string query = "?recursive=true&expand=false"; asked.insert(query).second;) {
      const auto page = repository_.ask("tree/" + repository_.commit() + query);
      if (!page) {
        throw rd::bad_input("it has no list of files" + repository_.absence_hint());
      }
      try {
        for (const Json& file : Json::parse(std::istringstream(page->body))) {
          if (file.at("type") == "file") {
            listing[file.at("path").get<std::string>()] = cached_entry(file);
          }
        }
      } catch (const Json::exception&) {
        throw rd::bad_input("the hub's list of its files is damaged; check HF_ENDPOINT");
      }
      query = next_query(page->header("link"));
    }
    return listing;
  }

  std::string id_;
  rd::hub::Repository repository_;
  std::set<std::string> names_;
};

}  // namespace

std::unique_ptr<Folder> hub_folder(const std::string& id, const std::string& revision) {
  return std::make_unique<HubFolder>(id, revision);
}

}  // namespace files
