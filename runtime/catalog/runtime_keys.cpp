#include "catalog/runtime_keys.hpp"

#include <fmt/format.h>

#include <cstdlib>

#include "memory/devices.hpp"

namespace redraft {

/// Only a path's folder is resolved: a virtual environment's python is a link, and finds its
/// packages only under its own name.
std::string interpreter_for(const Setting& table) {
  const Setting* setting = table.find("python");
  if (setting == nullptr) {
    const char* variable = std::getenv("REDRAFT_PYTHON");
    const std::string name = variable != nullptr && *variable != '\0' ? variable : "python3";
    return name.find('/') == std::string::npos ? name : std::filesystem::absolute(name).string();
  }
  const std::string& text = setting->text();
  if (text.empty()) {
    setting->fail_expecting("a command or a path");
  }
  if (text.find('/') == std::string::npos) {
    return text;
  }
  const std::filesystem::path written = text;
  Setting folder = *setting;
  folder.scalar = written.parent_path().string() + "/";
  const std::filesystem::path path = folder.path() / written.filename();
  if (!std::filesystem::is_regular_file(path)) {
    setting->fail(
        fmt::format(
            "there is no program {}; a path is relative to the file that gives it", path.string()));
  }
  return path.string();
}

std::vector<RuntimeKey> runtime_keys(const Manifest& plugin, const ComponentSpec& component) {
  const bool prompted = component.prompted;
  const bool remote = !prompted && component.remote;
  const bool cached = !prompted && component.role != "source" && component.role != "advantage";
  const std::vector<std::pair<bool, RuntimeKey>> table{
      {prompted, {"backend", "text, required", "The chat model that answers."}},
      {prompted, {"sampling", "record", "Changes to the backend's sampling options."}},
      {prompted,
       {"reasks", "integer", "How often an unreadable reply is asked for again. Default: 2."}},
      {prompted,
       {"structured", "bool", "Whether the backend is asked to hold its reply to a JSON schema."}},
      {cached,
       {"cache",
        "bool",
        "Whether its results are kept for later runs. Default: true for a remote model, unless it "
        "is at an address of your own."}},
      {!prompted && component.role == "chat",
       {"background",
        "text or list",
        R"(What shows through transparent pixels: "white", "black" or [red, green, blue]. )"
        R"(Default: "white".)"}},
      {remote, {"concurrency", "integer", "The most calls in flight at once. Default: 64."}},
      {remote,
       {"price",
        "record",
        "What it charges: `input` and `output` for a million tokens, and `call`. `ceiling` is the "
        "most that one call can cost."}},
      {remote,
       {"max_cost", "real", "The run stops when this model has cost this much. Needs `price`."}},
      {remote && component.role == "chat",
       {"shares",
        "record",
        R"(For a server on one of our devices, what it holds there while it is awake: )"
        R"({ device = "cuda:0", memory = "40GiB" }. It sleeps when that memory is needed.)"}},
      {!prompted && component.trainable,
       {"from_run",
        "text",
        R"(Starts from the weights at the end of another run's stage: "runs/a:sft". Add ":best" or )"
        R"(":150" for its best checkpoint, or a kept one.)"}},
      {component.uses_device,
       {"device",
        "text",
        R"(Where it computes: "cpu", "cuda:0", "cuda:1" and so on. Default: the first GPU, if any.)"}},
      {true,
       {"isolate",
        "bool",
        "Whether it runs in a child process. Default: true for Python and for code installed "
        "without --trust."}},
      {!plugin.python.empty(),
       {"python",
        "text",
        "The interpreter, as a command or a path. Default: $REDRAFT_PYTHON, or else python3."}},
      {true,
       {"hang_timeout",
        "real",
        "Seconds after which a silent child process counts as hung. Default: 600."}}};

  std::vector<RuntimeKey> keys;
  for (const auto& [applies, key] : table) {
    if (applies) {
      keys.push_back(key);
    }
  }
  return keys;
}

void read_process_keys(Choice& choice) {
  const Setting& table = choice.table;
  const bool python = !choice.plugin->python.empty();
  choice.isolated = table.boolean_or("isolate", python || !choice.plugin->trusted());
  if (python && !choice.isolated) {
    table.at("isolate").fail(
        choice.use() + " is written in Python, which always runs in a child process");
  }
  if (python) {
    choice.interpreter = interpreter_for(table);
  }
  choice.hang_seconds = table.real_or("hang_timeout", choice.hang_seconds, 0.001, 1e6);
  if (choice.component->uses_device) {
    const Setting* device = table.find("device");
    choice.device = device != nullptr ? parse_device(device->text(), *device) : default_device();
  }
}

}  // namespace redraft
