#include "stages/run/scoring.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "catalog/function.hpp"
#include "config/load.hpp"
#include "stages/run/experiment.hpp"
#include "stages/score/output_source.hpp"

namespace redraft {

namespace {

namespace fs = std::filesystem;

Setting flag_setting(const std::string& name, const std::string& flag, const std::string& text) {
  return {name, {flag}, Setting::Shape::scalar, text};
}

/// The config's eval stages, or those of them in `asked`, each under its name.
std::vector<Setting> eval_stages_in(const Setting& config, const std::vector<std::string>& asked) {
  std::vector<Setting> stages;
  for (const Setting& stage : config.at("stages").elements()) {
    if (kind_of_stage(stage) == "eval") {
      stages.push_back(stage);
      stages.back().name = stage.text_or("name", "eval");
      std::erase_if(stages.back().children, [](auto& key) { return key.name == "from_stage"; });
    }
  }
  if (stages.empty()) {
    config.at("stages").fail("there is no eval stage to judge the outputs with");
  }
  for (const std::string& name : asked) {
    flag_setting("stage", "--stage " + name, name).choice("eval stage", names_of(stages));
  }
  std::erase_if(stages, [&](const Setting& stage) {
    return !asked.empty() && std::ranges::find(asked, stage.name) == asked.end();
  });
  return stages;
}

/// Only the eval stages run, so nothing would write such a data set.
void refuse_generated_data(const Setting& config, const Setting& stage) {
  const Setting* data = stage.find("data");
  const Setting given = config.table_or_empty("data");
  if (data == nullptr || !data->is_text() || given.find(data->text()) != nullptr) {
    return;
  }
  for (const Setting& other : config.at("stages").elements()) {
    if (kind_of_stage(other) == "generate" && other.text_or("name", "generate") == data->text()) {
      data->fail(
          fmt::format(
              "`redraft score` runs no generate stage; give it the rows with --set "
              R"('data.{0}={{ use = "files/table", path = "RUN/data/{0}" }}')",
              data->text()));
    }
  }
}

void set_stored(Setting& stage, std::vector<Setting> keys) {
  std::erase_if(stage.children, [](const Setting& entry) { return entry.name == "stored"; });
  stage.children.push_back({"stored", stage.where, Setting::Shape::table, {}, std::move(keys)});
}

void point_at_folder(std::vector<Setting>& stages, const Scoring& scoring, const fs::path& folder) {
  const auto lacks_layout = [](const Setting& stage) { return stage.find("outputs") == nullptr; };
  if (scoring.stages.empty() && !std::ranges::all_of(stages, lacks_layout)) {
    std::erase_if(stages, lacks_layout);
  }
  for (Setting& stage : stages) {
    set_stored(
        stage, {flag_setting("folder", "--outputs", fs::weakly_canonical(absolute(folder)))});
  }
}

/// Stages pair off by name, unless each side has just one.
void point_at_run(std::vector<Setting>& stages, const Scoring& scoring, const fs::path& run) {
  const std::vector<std::string> theirs = eval_stages_of(run);
  std::optional<std::string> only = scoring.run_stage;
  if (!only && theirs.size() == 1 && stages.size() == 1) {
    only = theirs.front();
  }
  const auto is_unpaired = [&](const Setting& stage) {
    return only ? stage.name != *only : std::ranges::find(theirs, stage.name) == theirs.end();
  };
  if (scoring.stages.empty() && (!only || stages.size() > 1)) {
    if (std::ranges::all_of(stages, is_unpaired)) {
      throw UsageError(
          {run},
          fmt::format(
              "the run's eval stages are [{}], and the config's [{}]; pair two with --run "
              "RUN:STAGE --stage NAME",
              fmt::join(theirs, ", "),
              fmt::join(names_of(stages), ", ")));
    }
    std::erase_if(stages, is_unpaired);
  }
  for (Setting& stage : stages) {
    set_stored(
        stage,
        {flag_setting("run", "--run", fs::canonical(run)),
         flag_setting("stage", "--run", only.value_or(stage.name))});
  }
}

/// A component that is never loaded needs no device, no run and no file: each of its paths that
/// does not exist becomes /dev/null, which does.
void stub_resources(Setting& table, const Catalog& catalog) {
  const Setting& use = table.at("use");
  const ComponentSpec& component = names_a_function(use.text())
                                       ? read_function(table).manifest.components.front()
                                       : catalog.component(use.text(), use.where);
  std::erase_if(table.children, [](const Setting& entry) {
    return entry.name == "device" || entry.name == "from_run";
  });
  for (Setting& entry : table.children) {
    const Option* option = find_named(component.options, entry.name);
    const bool is_path = entry.name == "python" || (option != nullptr && option->is_path());
    const bool may_be_a_name = option == nullptr || option->type != "path";
    if (!is_path || !entry.is_text() || (may_be_a_name && entry.text().find_first_of("./~") != 0)) {
      continue;
    }
    if (!fs::exists(entry.path())) {
      entry.scalar = "/dev/null";
    }
  }
}

/// `loaded` holds names such as "models.judge".
Setting stub_all_but(Setting config, const std::set<std::string>& loaded, const Catalog& catalog) {
  for (Setting& section : config.children) {
    for (Setting& table : section.children) {
      const bool is_component = section.name == "data" || section.name == "models";
      if (is_component && !loaded.contains(section.name + "." + table.name)) {
        stub_resources(table, catalog);
      }
    }
  }
  return config;
}

/// The names of the models whose weights the stage trains.
std::set<std::string> weights_trained_by(const Setting& stage, const Graphs& graphs) {
  std::set<std::string> weights;
  const Setting* train = stage.find("train");
  for (const Graph& graph : graphs) {
    if (train != nullptr && stage.text_or("graph", graph.name) == graph.name) {
      for_each_model_node(graph, [&](const Node& node, const std::string& path) {
        if (std::ranges::count(train->elements(), path, &Setting::text) > 0) {
          weights.insert(node.model->weights().name);
        }
      });
    }
  }
  return weights;
}

/// Only the eval stages run, so such a model would judge with its starting weights.
void refuse_trained_models(const Setting& all_stages, const Experiment& trial) {
  std::map<std::string, std::string> trainers;  // By weights, the latest so far.
  for (const Setting& table : all_stages.elements()) {
    const std::string name = name_of_element(table);
    for (const std::string& weights : weights_trained_by(table, trial.graphs)) {
      trainers[weights] = name;
    }
    const auto stage = std::ranges::find(trial.stages, name, &Stage::name);
    if (stage == trial.stages.end()) {
      continue;
    }
    for (const ModelSpec* model : (*stage)->models()) {
      const auto trainer = trainers.find(model->weights().name);
      if (trainer != trainers.end() && !model->base_weights) {
        table.fail(
            fmt::format(
                "the stage '{0}' calls '{1}' after the stage '{2}' has trained it, and `redraft "
                "score` trains nothing. Write the weights with `redraft export RUN --stage {2} "
                "--to DIR`, name DIR in models.{3}, and set 'skip = true' on the stages that train "
                "it",
                name,
                model->name,
                trainer->second,
                trainer->first));
      }
    }
  }
}

Setting without_needs_of_the_unloaded(
    Setting config, const Experiment& trial, const Catalog& catalog) {
  std::set<std::string> loaded;
  bool uses_device = false;
  for (const auto& stage : trial.stages) {
    loaded.insert("data." + stage->sources().front().dataset->name);
    for (const ModelSpec* model : stage->models()) {
      loaded.insert({"models." + model->name, "models." + model->weights().name});
      uses_device = uses_device || model->weights().component().uses_device;
    }
  }
  if (Setting* memory = find_named(config.children, "memory"); memory != nullptr && !uses_device) {
    std::erase_if(memory->children, [](const Setting& budget) { return budget.name != "cpu"; });
  }
  return stub_all_but(std::move(config), loaded, catalog);
}

}  // namespace

Setting Scoring::around(Setting config, const Catalog& catalog) const {
  std::vector<Setting> chosen = eval_stages_in(config, stages);
  if (run) {
    point_at_run(chosen, *this, *run);
  } else {
    point_at_folder(chosen, *this, folder.value());
  }
  for (const Setting& stage : chosen) {
    refuse_generated_data(config, stage);
  }
  const Setting all_stages = config.at("stages");
  find_named(config.children, "stages")->children = std::move(chosen);

  // What is loaded shows only once the config has been read, so it is read with all stubbed first.
  const Experiment trial(stub_all_but(config, {}, catalog), catalog);
  refuse_trained_models(all_stages, trial);
  return without_needs_of_the_unloaded(std::move(config), trial, catalog);
}

}  // namespace redraft
