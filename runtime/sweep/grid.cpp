#include "sweep/grid.hpp"

#include <fmt/format.h>

#include <set>

#include "base/console.hpp"
#include "base/fields.hpp"
#include "base/json.hpp"
#include "config/load.hpp"

namespace redraft {

namespace {

constexpr size_t most_runs = 10'000;

/// What is under `table` and is no table with entries, each named by its dotted key.
std::vector<Setting> leaves_of(const Setting& table) {
  std::vector<Setting> leaves;
  for (const Setting& entry : table.entries()) {
    if (entry.shape != Setting::Shape::table || entry.children.empty()) {
      leaves.push_back(entry);
      continue;
    }
    for (Setting& leaf : leaves_of(entry)) {
      leaf.name = entry.name + "." + leaf.name;
      leaves.push_back(std::move(leaf));
    }
  }
  return leaves;
}

/// A config in which `"a.b" = 1`, a key in quotes, is `a.b = 1`.
Setting config_with(Setting entry) {
  Setting root{{}, entry.where};
  assign(root, std::move(entry));
  return root;
}

void check_changeable(const Setting& change) {
  for (const char* key : {"include", "sweep"}) {
    if (is_within(change.name, key)) {
      change.fail(fmt::format("a sweep cannot change '{}'", key));
    }
  }
}

void check_axis(const Setting& axis) {
  check_changeable(axis);
  if (axis.shape != Setting::Shape::list) {
    // The value is not shown, since it may be a secret.
    axis.fail(
        fmt::format(R"('{}' needs a list of values, such as [1, 2] or ["a", "b"])", axis.name));
  }
  if (axis.children.empty()) {
    axis.fail(fmt::format("'{}' needs at least one value", axis.name));
  }
  std::set<std::string> seen;
  for (const Setting& value : axis.children) {
    if (!seen.insert(to_json(value.value())).second) {
      value.fail(
          fmt::format("value {} of '{}' repeats an earlier one", seen.size() + 1, axis.name));
    }
  }
}

/// The lists of values. The command line wins over the config, by --vary or by --set.
std::vector<Setting> axes_of(
    const Setting& sweep,
    const std::vector<std::string>& assignments,
    const std::vector<std::string>& variations) {
  std::vector<Setting> axes;
  const auto drop = [&](std::string_view key) {
    std::erase_if(axes, [&](const Setting& axis) { return axis.name == key; });
  };
  for (Setting& axis : leaves_of(sweep.table_or_empty("vary"))) {
    drop(axis.name);
    axes.push_back(std::move(axis));
  }
  for (const std::string& assignment : assignments) {
    drop(assignment.substr(0, assignment.find('=')));
  }
  std::set<std::string> given;
  for (const std::string& variation : variations) {
    Setting axis = parse_assignment(variation, "--vary", "'seed=[0, 1, 2]'");
    if (!given.insert(axis.name).second) {
      axis.fail("this key is varied twice; give all its values in one list");
    }
    drop(axis.name);
    axes.push_back(std::move(axis));
  }
  std::ranges::for_each(axes, check_axis);
  return axes;
}

std::vector<Arm> named_arms(const Setting& table, const std::vector<std::string>& chosen) {
  std::vector<Arm> arms;
  for (const std::string& name : chosen.empty() ? names_of(table.children) : chosen) {
    const Setting& arm = table.at(flag_choice("arm", name, names_of(table.children)));
    for (const Setting& change : leaves_of(arm)) {
      check_changeable(change);
      if (change.name == "seed") {
        change.fail("every arm runs under the same seeds; list them as 'seed' in [sweep.vary]");
      }
    }
    if (std::ranges::count(arms, name, [](const Arm& other) { return other.named.name; }) == 0) {
      arms.push_back({arm});
    }
  }
  return arms.empty() ? std::vector<Arm>(1) : arms;
}

/// A key on the command line takes the place of the config's arms that set it, unless those were
/// asked for by name.
void settle_overlap(std::vector<Arm>& arms, const Setting& axis, bool were_chosen) {
  for (const Arm& arm : arms) {
    for (const Setting& change : leaves_of(arm.named)) {
      if (!is_within(change.name, axis.name)) {
        continue;
      }
      const std::string overlap =
          fmt::format("would undo '{}' in the arm '{}'", change.name, arm.named.name);
      if (were_chosen || !axis.where.source.starts_with("--vary")) {
        axis.fail("this " + overlap);
      }
      console::info(fmt::format("The config's arms are left out: --vary {}", overlap));
      arms.assign(1, {});
      return;
    }
  }
}

}  // namespace

Record Arm::settings() const {
  Record settings;
  for (const Setting& change : leaves_of(named)) {
    settings.set(change.name, change.value());
  }
  for (const Pick& pick : picks) {
    settings.set(pick.value.name, pick.value.value());
  }
  return settings;
}

Grid::Grid(
    const std::filesystem::path& file,
    const std::vector<std::string>& assignments,
    const std::vector<std::string>& variations,
    const std::vector<std::string>& chosen)
    : base_(read_config(file, assignments)), seeds_{base_.integer_or("seed", 0, 0, INT64_MAX)} {
  const Setting sweep = base_.table_or_empty("sweep");
  arms_ = named_arms(sweep.table_or_empty("arms"), chosen);
  const std::vector<Setting> axes = axes_of(sweep, assignments, variations);
  if (axes.empty() && sweep.table_or_empty("arms").children.empty()) {
    base_.fail(
        "nothing is varied; add --vary 'seed=[0, 1, 2]', or give the config a [sweep] table");
  }
  for (const Setting& axis : axes) {
    settle_overlap(arms_, axis, !chosen.empty());
  }
  size_t runs = arms_.size();
  for (const Setting& axis : axes) {
    runs *= axis.children.size();
    if (runs > most_runs) {
      axis.fail(fmt::format("with these values, the sweep has over {} runs", most_runs));
    }
  }
  for (const Setting& axis : axes) {
    if (axis.name != "seed") {
      multiply(axis);
      continue;
    }
    seeds_.clear();
    for (const Setting& seed : axis.children) {
      seeds_.emplace_back(seed.integer(0, INT64_MAX));
    }
  }
}

void Grid::multiply(const Setting& axis) {
  std::vector<Arm> product;
  for (const Arm& arm : arms_) {
    for (size_t i = 0; i < axis.children.size(); ++i) {
      product.emplace_back(arm).picks.emplace_back(axis.children[i], i + 1).value.name = axis.name;
    }
  }
  arms_ = std::move(product);
}

Setting Grid::config(const Arm& arm, const Value& seed) const {
  Setting root = base_;
  for (const Setting& entry : arm.named.children) {
    merge_config(root, config_with(entry));
  }
  // A table is replaced before any key within it, whatever the order of the flags.
  std::vector<Arm::Pick> picks = arm.picks;
  std::ranges::sort(picks, {}, [](const Arm::Pick& pick) { return pick.value.name; });
  for (Arm::Pick& pick : picks) {
    assign(root, std::move(pick.value));
  }
  assign(root, Setting{"seed", root.where, Setting::Shape::scalar, seed});
  return resolve_config(std::move(root));
}

}  // namespace redraft
