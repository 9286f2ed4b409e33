#include "stages/run/resume.hpp"

#include <fmt/format.h>

#include "base/fields.hpp"
#include "base/json.hpp"
#include "catalog/defaults.hpp"
#include "catalog/identity.hpp"
#include "catalog/secrets.hpp"
#include "config/toml.hpp"
#include "stages/run/continuing.hpp"

namespace redraft {

namespace {

using Names = std::map<std::string, std::set<std::string>>;

void add_graphs(const Graph& graph, std::set<std::string>& names) {
  names.insert(graph.name);
  for (const Node& node : graph.nodes) {
    if (node.graph != nullptr) {
      add_graphs(*node.graph, names);
    }
  }
}

void add_used(const Stage& stage, Names& used) {
  for (const Stage::Source& source : stage.sources()) {
    used["data"].insert(source.dataset->name);
  }
  for (const ModelSpec* model : stage.models()) {
    used["models"].insert({model->name, model->weights().name});
  }
  add_graphs(stage.graph(), used["graphs"]);
  if (const Validation* validation = validation_of(stage)) {
    add_used(validation->stage(), used);
  }
}

Value narrowed(const Value& identity, const Names& used) {
  Record kept = identity.record();
  for (const auto& [section, names] : used) {
    Record entries;
    for (const std::string& name : names) {
      entries.set(name, identity[section][name]);
    }
    kept.set(section, std::move(entries));
  }
  return kept;
}

bool has_same_use(const Value& entry, const Choice& choice) {
  return entry["use"] == choice.table.at("use").value();
}

/// Without the options that have since become defaults, or operational.
Record with_todays_options(Record entry, const Choice& choice) {
  const Record essential =
      hide_secrets(*choice.component, essentials(choice.component->options, entry));
  for (const Option& option : choice.component->options) {
    entry.set(option.name, essential[option.name]);
  }
  return entry;
}

/// A path may have moved when the run knows what it holds: a folder's files, or a source's rows.
Record with_todays_paths(Record entry, const Choice& choice) {
  const auto is_place = [](const Value& path) {
    return !path.is_null() && path.text().starts_with('/');
  };
  for (const Option& option : choice.component->options) {
    if (!option.is_path()) {
      continue;
    }
    const Value now = essentials({option}, choice.options)[option.name];
    if (is_place(entry[option.name]) && is_place(now) &&
        (!entry["fingerprint"].is_null() || std::filesystem::is_directory(now.text()))) {
      entry.set(option.name, now);
    }
  }
  return entry;
}

/// The identity that the run stored, without the differences that change no result.
Value stored_identity(const Database& run, const Experiment& experiment) {
  const bool knows_contents = !run.fact("contents").is_null();
  Record whole = run.fact("identity").record();
  for (const auto& [section, name, choice] : experiment.entries()) {
    Record entries = whole[section].record();
    if (has_same_use(entries[name], choice)) {
      const Record entry = with_todays_options(entries[name].record(), choice);
      entries.set(name, knows_contents ? with_todays_paths(entry, choice) : entry);
      whole.set(section, std::move(entries));
    }
  }
  return whole;
}

Value compared(const Value& settings) {
  Record kept = stage_identity(settings).record();
  kept.set("outputs", {});  // A run ignores it, and `score` compares the outputs themselves.
  return kept;
}

/// Release 0.1.0 stored no defaults, but its config.toml has every option's value.
Record defaults_in_config(const Experiment& experiment, RunFolder& folder) {
  const std::filesystem::path file = folder.path() / "config.toml";
  const Value config = exists(file) ? read_toml(file).value() : Value();
  const Value identity = folder.database().fact("identity");
  std::map<std::string, Record> by_use;
  for (const auto& [section, name, choice] : experiment.entries()) {
    const Value& values = config[section][name];
    const Value& essential = identity[section][name];
    if (has_same_use(essential, choice)) {
      for (const auto& [option, value] :
           defaults_among(choice.component->options, values, essential)) {
        by_use[essential["use"].text()].set(option, value);
      }
    }
  }
  return Record(std::vector<Record::Field>(by_use.begin(), by_use.end()));
}

}  // namespace

std::string Difference::describe() const {
  const auto show = [](const Value& value) { return value.is_null() ? "not set" : to_json(value); };
  return fmt::format("{} was {}, and is now {}", path, show(before), show(now));
}

std::optional<Difference> first_difference(
    const Value& before, const Value& now, const std::string& path) {
  if (before.kind() != RD_RECORD || now.kind() != RD_RECORD) {
    if (to_json(before) == to_json(now)) {
      return std::nullopt;
    }
    return Difference{path, before, now};
  }
  for (const Value* side : {&before, &now}) {
    for (const auto& [key, ignored] : side->record()) {
      const std::string inner = path.empty() ? key : fmt::format("{}.{}", path, key);
      if (auto difference = first_difference(before[key], now[key], inner)) {
        return difference;
      }
    }
  }
  return std::nullopt;
}

std::map<std::string, std::set<std::string>> parts_used_by(const Stage& stage) {
  Names used;
  add_used(stage, used);
  return used;
}

Record changed_defaults(const Experiment& experiment, RunFolder& folder) {
  Value stored = folder.database().fact("defaults");
  const bool is_first_release = stored.is_null();
  if (is_first_release) {
    stored = defaults_in_config(experiment, folder);
  }
  const Value plugins = folder.database().fact("plugins");
  Record by_use;
  for (const Choice* choice : experiment.choices()) {
    const std::vector<Option>& options = choice->component->options;
    const std::string& use = choice->table.at("use").text();
    Record then = fields_of(stored[use]);
    if (!stored[use].is_null() || (is_first_release && !plugins[choice->plugin->name].is_null())) {
      then = with_former(options, std::move(then));
    }
    const Record today = defaults_of(options);
    const Record kept = defaults_of(with_defaults(options, then));
    Record changed;
    for (const auto& [option, value] : kept) {
      if (first_difference(value, today[option])) {
        changed.set(option, value);
      }
    }
    if (!changed.empty()) {
      check_defaults(options, changed, choice->table.where);
      by_use.set(use, std::move(changed));
    }
  }
  return by_use;
}

Value stage_identity(const Value& settings) {
  std::vector<Record::Field> kept(settings.record().begin(), settings.record().end());
  std::erase_if(kept, [&](const Record::Field& field) {
    return field.first == "save_every" || field.first == "max_failed" ||
           field.first == (trains(settings) ? "keep" : "batch");
  });
  return Record(std::move(kept));
}

std::optional<Difference> difference_in_model(
    const Database& run, const std::string& model, const Choice& choice) {
  Record was = run.fact("identity")["models"][model].record();
  Record now = essentials_of(choice).record();
  if (!has_same_use(was, choice)) {
    return Difference{"use", was["use"], now["use"]};
  }
  const Value defaults = run.fact("defaults")[was["use"].text()];
  for (const Option& option : choice.component->options) {
    was.set(option.name, was[option.name].is_null() ? defaults[option.name] : was[option.name]);
  }
  was = with_todays_options(std::move(was), choice);
  if (const Value folders = run.fact("model_options")[model]["folders_digest"];
      !folders.is_null()) {
    was = with_todays_paths(std::move(was), choice);
    was.set("the digest of its folders", folders);
    now.set("the digest of its folders", digest_of_values(folders_of(choice)));
  }
  for (const Option& option : choice.component->options) {
    was.set(option.name, option.sampling ? now[option.name] : was[option.name]);
  }
  for (const char* key : {"background", "from_run"}) {
    was.set(key, now[key]);
  }
  return first_difference(was, now);
}

void refuse_to_resume(const RunFolder& folder, const std::string& change) {
  throw UsageError(
      {folder.path()},
      change +
          ". Change that back to resume the run, or start again with --fresh or another --out");
}

std::optional<std::string> obstacle_to_resuming(
    const Experiment& experiment, const Database& run, const Value& identity_now) {
  const std::vector<StageRow> begun = run.stages();
  if (begun.empty()) {
    return std::nullopt;
  }
  Names used{{"data", {}}, {"models", {}}, {"graphs", {}}};
  const size_t last = stage_to_continue(experiment, run).value_or(begun.size() - 1);
  for (size_t i = 0; i <= last; ++i) {
    const std::string& name = begun[i].name;
    if (i >= experiment.stages.size() || experiment.stages[i]->name() != name) {
      return fmt::format("stage {} was '{}'", i + 1, name);
    }
    const Stage& stage = *experiment.stages[i];
    const auto* training = dynamic_cast<const TrainingStage*>(&stage);
    const Value settings =
        training != nullptr ? training->with_todays_length(begun[i].settings) : begun[i].settings;
    if (auto difference = first_difference(
            compared(settings), compared(stage.table().value()), "stages." + name)) {
      return difference->describe();
    }
    add_used(stage, used);
  }
  const auto difference = first_difference(
      narrowed(stored_identity(run, experiment), used), narrowed(identity_now, used));
  if (difference && difference->path.ends_with(".from_run")) {
    return difference->describe() +
           " (a run that was trained for longer has its former weights in its folder earlier/)";
  }
  return difference ? std::optional(difference->describe()) : std::nullopt;
}

}  // namespace redraft
