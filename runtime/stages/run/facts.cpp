#include "stages/run/facts.hpp"

#include <fmt/format.h>

#include "base/console.hpp"
#include "base/fields.hpp"
#include "catalog/identity.hpp"
#include "memory/manager.hpp"
#include "stages/run/outline.hpp"

namespace redraft {

namespace {

/// By stage, the model whose weights its checkpoints hold, or a list of several.
Record trained_models(const Experiment& experiment) {
  Record trained;
  for (const auto& stage : experiment.stages) {
    List names;
    std::ranges::transform(stage->trained_models(), std::back_inserter(names), &ModelSpec::name);
    if (!names.empty()) {
      trained.set(stage->name(), names.size() == 1 ? names.front() : names);
    }
  }
  return trained;
}

/// What each model that a stage calls is, out of the experiment's identity.
Record model_options(
    const Experiment& experiment, const Record& identity, const Contents& contents) {
  Record options;
  for (const Stage* stage : experiment.with_validations()) {
    for (const ModelSpec* model : stage->models()) {
      for (const ModelSpec* spec : {&model->weights(), model}) {
        if (!options[spec->name].is_null()) {
          continue;
        }
        Record entry = identity["models"][spec->name].record();
        if (const Record& folders = contents.folders(*spec); !folders.empty()) {
          entry.set("folders_digest", digest_of_values(folders));
        }
        for (const StartWeights& start : experiment.start_weights) {
          if (&start.model() == spec) {
            entry.set("from_run", start.resolved());
            entry.set("from_run_digest", start.digest());
          }
        }
        options.set(spec->name, std::move(entry));
      }
    }
  }
  return options;
}

/// By data set, the ids of the items that its source left out.
Record left_out_items(const Experiment& experiment) {
  Record left_out;
  for (const Dataset& dataset : experiment.datasets) {
    if (const Value& ids = dataset.left_out(); ids.kind() == RD_LIST && !ids.list().empty()) {
      left_out.set(dataset.name, ids);
    }
  }
  return left_out;
}

/// `now`, where a plugin that has changed lists what it was under `earlier`.
Record with_history(Record now, const Value& before) {
  for (const auto& [name, was] : fields_of(before)) {
    if (now[name].is_null() || now[name]["digest"] == was["digest"]) {
      now.set(name, was);
      continue;
    }
    if (now[name]["version"] != was["version"]) {
      console::info(
          fmt::format(
              "The plugin '{}' was at version {} when this run last ran, and is now at {}",
              name,
              was["version"].text(),
              now[name]["version"].text()));
    }
    List earlier = elements_of(was["earlier"]);
    earlier.emplace_back(Record{{"version", was["version"]}, {"digest", was["digest"]}});
    Record entry = now[name].record();
    entry.set("earlier", std::move(earlier));
    now.set(name, std::move(entry));
  }
  return now;
}

void store_parallelism(Database& database, const Experiment& experiment, bool is_new) {
  const auto record = [&](const char* name, int count, std::string_view subject) {
    const Value before = database.fact(name);
    if (!is_new && (before.is_null() ? 1 : before.integer()) != count) {
      console::warn(
          fmt::format(
              "{} has changed, so results may differ from an unbroken run's by rounding", subject));
    }
    database.set_fact(name, count);
  };
  record("threads", experiment.threads, "'threads'");
  record("ranks", experiment.ranks, "the number of ranks");
}

Record use_so_far(Device device, const Value& earlier) {
  const auto before = [](const Value& figure) {
    return figure.is_null() ? 0 : static_cast<size_t>(figure.integer());
  };
  Ledger& ledger = ledger_of(device);
  Record models = earlier.is_null() ? Record() : earlier["models"].record();
  for (const Account* account : ledger.accounts()) {
    if (account->bytes.peak() > before(models[account->name])) {
      models.set(account->name, account->bytes.peak());
    }
  }
  const Swaps swaps = manager_of(device).swaps();
  return {
      {"budget", ledger.budget()},
      {"peak", std::max(before(earlier["peak"]), ledger.total().peak())},
      {"swaps", before(earlier["swaps"]) + swaps.count},
      {"swapped_bytes", before(earlier["swapped_bytes"]) + swaps.bytes},
      {"models", std::move(models)}};
}

}  // namespace

void store_counts(Database& database, const Experiment& experiment) {
  Record counts;
  for (const Dataset& dataset : experiment.datasets) {
    if (dataset.count() > 0) {
      counts.set(dataset.name, Record{{"items", dataset.count()}, {"all", dataset.whole_count()}});
    }
  }
  database.set_fact("counts", counts);
}

void store_facts(
    Database& database,
    const Experiment& experiment,
    const Record& identity,
    const Record& plugins,
    const Contents& contents) {
  const bool is_new = database.stages().empty();
  store_parallelism(database, experiment, is_new);
  if (is_new) {
    database.set_fact("seeds", "by key");
  }
  database.set_fact("plugins", with_history(plugins, is_new ? Value() : database.fact("plugins")));
  database.set_fact("identity", identity);
  contents.store(database);
  database.set_fact("defaults", experiment.defaults());
  database.set_fact("model_options", model_options(experiment, identity, contents));
  database.set_fact("trained", trained_models(experiment));
  Record origins;
  for (const StartWeights& start : experiment.start_weights) {
    const ModelSpec& model = start.model();
    origins.set(model.name, Record{{"seed", std::to_string(model.seed.value_or(0))}});
  }
  database.set_fact("origins", origins);
  database.set_fact("left_out", left_out_items(experiment));
  store_counts(database, experiment);
  database.set_fact("outline", outline(experiment));
}

MemoryRecord::MemoryRecord(Database& database, std::set<Device> devices)
    : database_(database), devices_(std::move(devices)), earlier_(database.fact("memory")) {
  devices_.insert(RD_DEVICE_CPU);
  const Value timelines = database.fact("memory_timeline");
  for (const Device device : devices_) {
    if (const Value& points = timelines[device_name(device)]; !points.is_null()) {
      manager_of(device).continue_timeline(points.list());
    }
  }
}

void MemoryRecord::store() {
  Record memory = fields_of(earlier_);
  Record timelines;
  for (const Device device : devices_) {
    const std::string name = device_name(device);
    timelines.set(name, manager_of(device).timeline());
    memory.set(name, use_so_far(device, earlier_[name]));
  }
  database_.set_fact("memory", memory);
  database_.set_fact("memory_timeline", timelines);
}

}  // namespace redraft
