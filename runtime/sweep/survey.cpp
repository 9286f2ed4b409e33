#include "sweep/survey.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <redraft/cxx/secret.hpp>

#include "base/console.hpp"
#include "base/digest.hpp"
#include "base/fields.hpp"
#include "base/json.hpp"
#include "catalog/identity.hpp"
#include "catalog/secrets.hpp"
#include "stages/run/contents.hpp"
#include "stages/run/continuing.hpp"
#include "stages/run/preflight.hpp"
#include "stages/run/resume.hpp"
#include "stages/train/overlap.hpp"

namespace redraft {

namespace {

namespace fs = std::filesystem;

constexpr size_t longest_label = 60;

using StandIns = std::map<std::string, Value>;

void add_stand_ins(const Value& given, const Value& hidden, StandIns& found) {
  if (given.kind() == RD_RECORD) {
    for (const auto& [name, field] : given.record()) {
      add_stand_ins(field, hidden[name], found);
    }
  } else if (given.kind() == RD_LIST) {
    for (size_t i = 0; i < given.list().size(); ++i) {
      add_stand_ins(given.list()[i], hidden.list()[i], found);
    }
  } else if (given.kind() == RD_TEXT && given != hidden) {
    found[given.text()] = hidden;
  }
}

/// Hides each text that the experiment's run hides in its own files.
Record without_secrets(const Record& settings, const Experiment& experiment) {
  StandIns stand_ins;
  for (const Choice* choice : experiment.choices()) {
    const Value table = choice->table.value();
    add_stand_ins(table, hide_secrets(*choice->component, table.record()), stand_ins);
  }
  const auto hide = [&](const Value& leaf) {
    return leaf.kind() == RD_TEXT && stand_ins.contains(leaf.text()) ? stand_ins[leaf.text()]
                                                                     : leaf;
  };
  return map_leaves(settings, hide).record();
}

/// Until a config has been read, nothing tells which of its texts are secrets. So this leaves out
/// all that may be.
Record without_possible_secrets(const Record& settings) {
  Record kept;
  for (const auto& [key, value] : settings) {
    if (value.is_number() ||
        (value.kind() == RD_TEXT && !rd::is_secret(value.text(), rd::names_a_secret(key)))) {
      kept.set(key, value);
    }
  }
  return kept;
}

/// The fewest last parts of a varied key that tell it from the others.
std::string short_key(const std::string& key, const Arm& arm) {
  for (size_t dot = key.rfind('.'); dot != std::string::npos && dot > 0;
       dot = key.rfind('.', dot - 1)) {
    const auto ends_so = [&](const Arm::Pick& pick) {
      return ("." + pick.value.name).ends_with(key.substr(dot));
    };
    if (std::ranges::count_if(arm.picks, ends_so) == 1) {
      return key.substr(dot + 1);
    }
  }
  return key;
}

/// "grpo, kl=0.1". A value that is long, or is not in `shown`, goes by its place: "template #2".
std::string name_of_arm(const Arm& arm, const Record& shown) {
  std::vector<std::string> parts;
  if (!arm.named.name.empty()) {
    parts.push_back(arm.named.name);
  }
  for (const auto& [setting, place] : arm.picks) {
    const std::string key = short_key(setting.name, arm);
    const std::string label = to_label(shown[setting.name]);
    parts.push_back(
        shown[setting.name].is_null() || label.size() > longest_label
            ? fmt::format("{} #{}", key, place)
            : fmt::format("{}={}", key, label));
  }
  return parts.empty() ? "base" : fmt::to_string(fmt::join(parts, ", "));
}

/// It stays the same when values are added, and when they or the keys change their order.
fs::path folder_of_arm(const Arm& arm, const Record& settings) {
  std::set<std::string> varied;
  for (const Arm::Pick& pick : arm.picks) {
    const std::string& key = pick.value.name;
    varied.insert(fmt::format("{}={}", key.substr(key.rfind('.') + 1), to_label(settings[key])));
  }
  const std::string words = fmt::format("{} {}", arm.named.name, fmt::join(varied, " "));
  const std::string hash = digest(to_json(List{arm.named.name, canonical(settings)}));
  return fs::path("arms") / as_file_name(fmt::format("{:.60} {:.8}", as_file_name(words), hash));
}

/// A key covers the stages so far. An option that is no part of the `identity`, such as a batch
/// size or a cap on cost, counts when the sweep varies it, and may otherwise change as in a resume.
List keyed_stages(const Experiment& experiment, const Record& identity, const Record& settings) {
  const Value budgets = experiment.settings.table_or_empty("memory").value();
  std::string key =
      to_json(List{experiment.seed, experiment.threads, budgets, identity["--limit"]});
  List stages;
  for (const auto& stage : experiment.stages) {
    List inputs{key, stage->table().value()};
    for (const auto& [section, names] : parts_used_by(*stage)) {
      for (const std::string& name : names) {
        inputs.emplace_back(List{section, name, identity[section][name]});
        const std::string table = fmt::format("{}.{}", section, name);
        for (const auto& [varied, value] : canonical(settings)) {
          if (is_within(varied, table) || is_within(table, varied)) {
            inputs.emplace_back(List{varied, value});
          }
        }
      }
    }
    key = digest(to_json(inputs));
    stages.emplace_back(Record{{"name", stage->name()}, {"key", key}});
  }
  return stages;
}

/// Makes a run's checks that need no model, and returns its identity.
Record checked_identity(Experiment& experiment, std::optional<int64_t> limit) {
  experiment.plugins();  // Refuses an altered plugin before its code runs.
  preflight(experiment, MemoryPlan(experiment), limit);
  Record identity = experiment.identity();
  identity.set("--limit", limit ? Value(*limit) : Value());
  return identity;
}

/// A run whose plugins have other defaults now is left to check itself, under those it began with.
void check_resume(const Experiment& experiment, const Record& identity, const fs::path& path) {
  if (!exists(path / RunFolder::database_name)) {
    return;
  }
  RunFolder run(path);
  if (run.database().stages().empty() || !changed_defaults(experiment, run).empty()) {
    return;
  }
  std::optional<std::string> change = obstacle_to_resuming(experiment, run.database(), identity);
  change = change ? change : Contents(experiment).change_since(run.database());
  if (change) {
    throw UsageError(
        {path.parent_path().parent_path().parent_path()},
        *change +
            ". Change that back to resume the sweep, or start again with --fresh or another --out");
  }
  refuse_other_schedules(experiment, run.database(), path);
}

/// Each distinct message once, with the arms that it is about.
class ArmErrors {
 public:
  void add(const std::string& message, const std::string& arm) {
    find_or_add(entries_, message).arms.push_back(arm);
  }

  void throw_if_any() const {
    std::vector<std::string> lines;
    for (const auto& [message, arms] : entries_) {
      const std::string more = arms.size() > 1 ? fmt::format(" and {} more", arms.size() - 1) : "";
      lines.push_back(fmt::format("{}\n  in the arm '{}'{}", message, arms.front(), more));
    }
    if (!lines.empty()) {
      throw UsageError(fmt::to_string(fmt::join(lines, "\n")));
    }
  }

 private:
  struct Entry {
    std::string name;  ///< The message.
    std::vector<std::string> arms;
  };

  std::vector<Entry> entries_;
};

void warn_of_equal_arms(const List& arms) {
  std::map<std::string, std::string> by_key;
  for (const Value& arm : arms) {
    const Value& last_stage = arm["runs"].list().front()["stages"].list().back();
    if (const auto [first, is_new] = by_key.emplace(last_stage["key"].text(), arm["name"].text());
        !is_new) {
      console::warn(
          fmt::format(
              "the arms '{}' and '{}' differ in nothing that a stage uses",
              first->second,
              arm["name"].text()));
    }
  }
}

}  // namespace

std::string as_file_name(std::string text) {
  const auto is_odd = [](unsigned char letter) {
    return letter >= 0x80 || (std::isalnum(letter) == 0 && !std::strchr("_.=+", letter)) ||
           letter == 0;
  };
  std::ranges::replace_if(text, is_odd, '-');
  const auto are_dashes = [](char one, char next) { return one == '-' && next == '-'; };
  text.erase(std::ranges::unique(text, are_dashes).begin(), text.end());
  return text.erase(0, text.find_first_not_of("-."));
}

List survey(
    const Grid& grid,
    const Catalog& catalog,
    const fs::path& folder,
    std::optional<int64_t> limit) {
  List arms;
  ArmErrors errors;
  // Looking for overlap reads the data, so each stage does it once.
  std::set<std::string> compared;
  for (const Arm& arm : grid.arms()) {
    try {
      Record settings;
      List runs;
      for (const Value& seed : grid.seeds()) {
        console::throw_if_cancelled();
        Experiment experiment(grid.config(arm, seed), catalog);
        const Record identity = checked_identity(experiment, limit);
        settings = without_secrets(arm.settings(), experiment);
        const fs::path run = folder_of_arm(arm, settings) / fmt::format("seed-{}", seed.integer());
        check_resume(experiment, identity, folder / run);
        const List stages = keyed_stages(experiment, identity, settings);
        for (size_t i = 0; i < stages.size(); ++i) {
          if (compared.insert(stages[i]["key"].text()).second) {
            refuse_overlap(*experiment.stages[i], experiment.seed);
          }
        }
        runs.emplace_back(Record{{"folder", run.string()}, {"stages", stages}});
      }
      arms.emplace_back(
          Record{{"name", name_of_arm(arm, settings)}, {"settings", settings}, {"runs", runs}});
    } catch (const UsageError& error) {
      errors.add(error.what(), name_of_arm(arm, without_possible_secrets(arm.settings())));
    }
  }
  errors.throw_if_any();
  warn_of_equal_arms(arms);
  return arms;
}

}  // namespace redraft
