#include "stages/run/experiment.hpp"

#include <fmt/format.h>
#include <sched.h>

#include "catalog/defaults.hpp"
#include "catalog/identity.hpp"
#include "catalog/secrets.hpp"
#include "config/load.hpp"
#include "graph/parse.hpp"
#include "stages/eval/eval.hpp"
#include "stages/eval/generate.hpp"
#include "stages/train/rl.hpp"
#include "stages/train/sft.hpp"

namespace redraft {

namespace {

int available_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

std::unique_ptr<Stage> parse_stage(Setting table, const StageScope& scope) {
  const std::string kind = kind_of_stage(table);
  table.name = table.text_or("name", kind);
  if (table.name.empty() || table.name.find_first_of("./") != std::string::npos) {
    table.at("name").fail_expecting("a name with no '.' or '/' in it");
  }
  if (kind == "eval") {
    return std::make_unique<EvalStage>(table, scope);
  }
  if (kind == "generate") {
    return std::make_unique<GenerateStage>(table, scope);
  }
  if (kind == "sft") {
    return std::make_unique<SftStage>(table, scope);
  }
  return std::make_unique<RlStage>(table, scope);
}

std::vector<std::unique_ptr<Stage>> parse_stages(
    const Setting& tables, const StageScope& scope, ConfigErrors& errors) {
  if (tables.shape != Setting::Shape::list || tables.children.empty()) {
    tables.fail_expecting("a list of tables, each written as [[stages]]");
  }
  std::vector<std::unique_ptr<Stage>> stages;
  bool is_whole = true;
  for (const Setting& table : tables.elements()) {
    const ConfigErrors::Part part{"stages", name_of_element(table)};
    const bool is_read = errors.read(
        part, table, [&](const Setting& given) { stages.push_back(parse_stage(given, scope)); });
    is_whole = is_whole && is_read;
    if (is_read && !errors.is_faulty(part)) {
      errors.read(part, table, [&](const Setting& /*given*/) {
        const std::string& name = stages.back()->name();
        if (std::ranges::count(stages, name, &Stage::name) > 1) {
          table.fail(fmt::format("two stages are called '{}'; give each its own 'name'", name));
        }
        stages.back()->check();
        if (const Validation* validation = validation_of(*stages.back())) {
          validation->stage().Stage::check();
        }
        if (is_whole) {  // It may name one that is left out for its own error.
          start_of(*stages.back(), std::span(stages).first(stages.size() - 1));
        }
      });
    }
  }
  return stages;
}

Value resolved_table(const Choice& choice) {
  Record table = choice.table.value().record();
  for (const Option& option : choice.component->options) {
    // Writing out one of an option's two defaults would hide the other.
    if (option.rollout_default.is_null()) {
      table.set(option.name, choice.options[option.name]);
    }
  }
  if (choice.plugin->is_function) {
    table.set("use", (choice.plugin->folder / choice.plugin->name).string());
  }
  return hide_secrets(*choice.component, std::move(table));
}

Record describe(const Manifest& plugin) {
  Record record{{"version", plugin.version}, {"digest", plugin_digest(plugin)}};
  if (plugin.installed && !plugin.installed->signer.empty()) {
    record.set("signer", plugin.installed->signer);
  }
  return record;
}

/// Sets "data" and "models" to each one's description.
void describe_components(
    const Experiment& experiment,
    Value (*describe)(const Choice&),
    const std::function<std::string(const StartWeights&)>& describe_start,
    Record& into) {
  std::map<std::string, Record> sections{{"data", {}}, {"models", {}}};
  for (const auto& [section, name, choice] : experiment.entries()) {
    sections[section].set(name, describe(choice));
  }
  for (const StartWeights& start : experiment.start_weights) {
    Record entry = sections["models"][start.model().name].record();
    entry.set("from_run", describe_start(start));
    sections["models"].set(start.model().name, std::move(entry));
  }
  for (auto& [section, entries] : sections) {
    into.set(section, std::move(entries));
  }
}

}  // namespace

std::string kind_of_stage(const Setting& table) {
  return table.at("kind").choice("kind of stage", {"eval", "generate", "sft", "rl"});
}

Record usage_by_model(const UsageLog& log, const ModelSpecs& specs) {
  Record models;
  for (const auto& [name, usage] : log.totals()) {
    Record totals = usage.to_record();
    const ModelSpec* model = find_named(specs, name);
    if (usage.cost == 0 && (model == nullptr || !model->price.is_set())) {
      totals.set("cost", {});
    }
    totals.set("remote", model != nullptr && model->component().remote);
    models.set(name, std::move(totals));
  }
  return models;
}

Experiment::Experiment(Setting config, const Catalog& catalog) {
  ConfigErrors errors;
  const bool has_sections = errors.read({}, std::move(config), [this](const Setting& given) {
    given.allow_only(
        "a config",
        {"include", "seed", "threads", "memory", "data", "models", "graphs", "stages", "sweep"});
    seed = given.integer_or("seed", 0, 0, INT64_MAX);
    threads = static_cast<int>(given.integer_or("threads", available_cores(), 1, 4096));
    settings = given;
  });
  if (!has_sections) {
    errors.throw_if_any();
  }
  const bool has_budgets =
      errors.read({}, settings.table_or_empty("memory"), [this](const Setting& given) {
        budgets = parse_budgets(given);
      });

  for (const Setting data = settings.table_or_empty("data");
       const Setting& table : data.entries()) {
    errors.read({"data", table.name}, table, [&](const Setting& given) {
      datasets.emplace_back(given, catalog);
    });
  }
  models = parse_models(settings.table_or_empty("models"), catalog, errors);
  for (ModelSpec& model : models) {
    if (model.choice.table.find("from_run") != nullptr) {
      errors.check({"models", model.name}, [&] { start_weights.emplace_back(model); });
    }
  }
  errors.check({}, [this] { refuse_hidden_secrets(settings); });
  if (has_budgets) {
    errors.check({}, [this] { place_models(models, budgets); });
  }
  graphs = parse_graphs(settings.table_or_empty("graphs"), models, errors);
  for (const Graph& graph : graphs) {
    errors.check({"graphs", graph.name}, [&] { const GraphTypes checked(graph, {.open = true}); });
  }

  // A file with no data is one to include, to serve, or for `redraft edit`.
  const auto has = [this](const char* key) {
    return !settings.table_or_empty(key).children.empty();
  };
  if (settings.find("stages") != nullptr || has("data") || !has("models")) {
    errors.check({}, [&] {
      stages = parse_stages(settings.at("stages"), {catalog, models, graphs, datasets}, errors);
    });
  }
  errors.throw_if_any();
}

Record Experiment::resolved() const {
  Record config = settings.value().record();
  config.set("seed", seed);
  config.set("threads", threads);
  describe_components(*this, resolved_table, &StartWeights::resolved, config);
  return config;
}

void Experiment::load_start_weights(Session& session) const {
  for (const StartWeights& start : start_weights) {
    if (session.models().contains(&start.model())) {
      start.load(session);
    }
  }
}

std::vector<Stage*> Experiment::with_validations() const {
  std::vector<Stage*> all;
  for (const auto& stage : stages) {
    all.push_back(stage.get());
    if (const Validation* validation = validation_of(*stage)) {
      all.push_back(&validation->stage());
    }
  }
  return all;
}

Record Experiment::plugins() const {
  Record plugins;
  for (const Stage* stage : with_validations()) {
    for (const Choice* component : stage->components()) {
      for (const Manifest* plugin : component->plugins()) {
        const Value& known = plugins[plugin->name];
        const bool second_version = !known.is_null() && known["version"] != Value(plugin->version);
        plugins.set(
            second_version ? plugin->name + "@" + plugin->version : plugin->name,
            describe(*plugin));
      }
    }
  }
  return plugins;
}

std::vector<Experiment::Entry> Experiment::entries() const {
  std::vector<Entry> entries;
  for (const Dataset& dataset : datasets) {
    if (!dataset.is_generated()) {
      entries.push_back({"data", dataset.name, dataset.choice()});
    }
  }
  for (const ModelSpec& model : models) {
    entries.push_back({"models", model.name, model.choice});
  }
  return entries;
}

std::vector<const Choice*> Experiment::choices() const {
  std::vector<const Choice*> choices;
  for (const Entry& entry : entries()) {
    choices.push_back(&entry.choice);
  }
  for (const auto& stage : stages) {
    std::ranges::copy(stage->advantages(), std::back_inserter(choices));
  }
  return choices;
}

Record Experiment::defaults() const {
  Record defaults;
  for (const Choice* choice : choices()) {
    defaults.set(choice->table.at("use").text(), defaults_of(choice->component->options));
  }
  return defaults;
}

void Experiment::set_defaults(const Record& defaults) {
  const auto given = [&](const Choice& choice) { return defaults[choice.table.at("use").text()]; };
  const auto changed = [&](Choice choice) {
    ComponentSpec& component = with_other_defaults.emplace_back(*choice.component);
    component.options = with_defaults(component.options, given(choice).record());
    choice.component = &component;
    choice.options = resolve_options(
        component.options, choice.table, choice.use(), names_of(choice.table.children));
    return choice;
  };
  for (Dataset& dataset : datasets) {
    if (!dataset.is_generated() && !given(dataset.choice()).is_null()) {
      dataset.choose_again(changed(dataset.choice()));
    }
  }
  for (ModelSpec& model : models) {
    if (!given(model.choice).is_null()) {
      model.choice = changed(model.choice);
    }
  }
  for (const auto& stage : stages) {
    for (Choice* advantage : stage->advantages()) {
      if (!given(*advantage).is_null()) {
        *advantage = changed(*advantage);
      }
    }
  }
}

Record Experiment::identity() const {
  Record identity{{"seed", seed}, {"graphs", settings.table_or_empty("graphs").value()}};
  const auto by_digest = [](const StartWeights& start) {
    return "weights with the digest " + start.digest();
  };
  describe_components(*this, essentials_of, by_digest, identity);
  Record data = identity["data"].record();
  for (const Dataset& dataset : datasets) {
    if (!dataset.is_generated() && !dataset.fingerprint().is_null()) {
      Record entry = data[dataset.name].record();
      entry.set("fingerprint", dataset.fingerprint());
      data.set(dataset.name, std::move(entry));
    }
  }
  identity.set("data", std::move(data));
  return identity;
}

}  // namespace redraft
