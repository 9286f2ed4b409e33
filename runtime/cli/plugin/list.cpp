#include <fmt/format.h>

#include "base/console.hpp"
#include "catalog/installed.hpp"
#include "cli/arguments.hpp"
#include "report/table.hpp"

namespace redraft::cli {

namespace {

/// The first sentence of a help.
std::string summary_of(const std::string& help) {
  const size_t end = help.find(". ");
  return end == std::string::npos ? help : help.substr(0, end + 1);
}

/// A row for each component. Throws a UsageError when the plugin cannot be used.
Rows component_rows(const Catalog& catalog, const Manifest& manifest) {
  check_loadable(manifest);
  if (manifest.installed) {
    plugin_digest(manifest);  // Reads the large files too.
  }
  Rows rows;
  for (const std::string& use : manifest.uses()) {
    const Choice choice = catalog.find(manifest, use);
    rows.push_back({use, choice.component->role, summary_of(choice.help())});
  }
  return rows;
}

}  // namespace

ExitStatus plugin_list(const Arguments& arguments) {
  const Catalog catalog = arguments.catalog();
  std::vector<Refusal> refusals = catalog.refusals();
  for (const Manifest& manifest : catalog.plugins()) {
    try {
      const Rows rows = component_rows(catalog, manifest);
      fmt::print("{} {}: {}\n", manifest.name, manifest.version, package::provenance(manifest));
      if (const Manifest* first = find_named(catalog.plugins(), manifest.name);
          first == &manifest) {
        fmt::print("{}", align_columns(rows, "  "));
      } else if (first->version != manifest.version) {
        fmt::print("  used only where pinned, as {}@{}/...\n", manifest.name, manifest.version);
      } else {
        fmt::print("  hidden by {}\n", first->folder.string());
      }
    } catch (const UsageError& error) {
      refusals.push_back({manifest.name, manifest.version, error.what()});
    }
  }
  for (const Refusal& refusal : refusals) {
    const std::string title = refusal.name + (refusal.version.empty() ? "" : " " + refusal.version);
    fmt::print(
        "{}: refused\n  {}\n", console::printable(title), console::printable(refusal.reason));
  }
  return done;
}

}  // namespace redraft::cli
