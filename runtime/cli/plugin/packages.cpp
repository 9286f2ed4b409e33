// The commands that make, install and remove packages.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ranges>

#include "base/console.hpp"
#include "catalog/installed.hpp"
#include "cli/arguments.hpp"
#include "packaging/install.hpp"
#include "packaging/pack.hpp"
#include "packaging/signing.hpp"

namespace redraft::cli {

namespace {

/// Tells the user what went into a package or an installation, and what did not.
void list_contents(const package::Index& index, const std::vector<std::string>& left_out) {
  const auto paths = index.files | std::views::transform(&package::File::path);
  console::info(console::printable(fmt::format("files: {}", fmt::join(paths, ", "))));
  if (!left_out.empty()) {
    console::info(console::printable(fmt::format("left out: {}", fmt::join(left_out, ", "))));
  }
}

package::InstallOptions install_options(const Arguments& arguments) {
  const auto value = [&](const std::string& flag) {
    // An unset shell variable must not turn a check off.
    if (arguments.one(flag) == "") {
      throw UsageError({"--" + flag}, "the value is empty");
    }
    return arguments.one(flag);
  };
  const std::optional<std::string> signer = value("signer");
  return {
      .source = arguments.operand(0),
      .ref = value("ref"),
      .subdir = value("subdir").value_or(""),
      .signer = signer ? package::read_public_key(*signer, {"--signer"}) : "",
      .digest = value("digest").value_or(""),
      .trusted = arguments.has("trust"),
      .replace = arguments.has("replace")};
}

}  // namespace

ExitStatus plugin_keygen(const Arguments& arguments) {
  const std::string& file = arguments.operand(0);
  const std::string public_key = package::make_key(file);
  console::info(fmt::format("wrote the secret key to {}; the public key is:", file));
  fmt::print("{}\n", public_key);
  return done;
}

ExitStatus plugin_pack(const Arguments& arguments) {
  const package::PackOptions options{
      arguments.operand(0), arguments.one("out").value_or(""), arguments.one("key")};
  console::catch_interrupts();
  const package::Packed packed = package::pack(options, arguments.catalog());
  list_contents(packed.index, packed.left_out);
  console::info(
      fmt::format(
          "packed {} {}, {}\ndigest {}",
          packed.index.name,
          packed.index.version,
          packed.signer.empty() ? "not signed" : "signed by " + packed.signer,
          package::digest_of(packed.index.files)));
  fmt::print("{}\n", packed.file.string());
  return done;
}

ExitStatus plugin_install(const Arguments& arguments) {
  console::catch_interrupts();
  const auto [slot, left_out] = package::install(install_options(arguments), arguments.catalog());
  list_contents(package::read_index(slot.folder), left_out);
  const Manifest manifest = package::read_installed(slot);
  fmt::print("{} {}: {}\n", manifest.name, manifest.version, package::provenance(manifest));

  const Catalog catalog = arguments.catalog();
  const Manifest* first = find_named(catalog.plugins(), manifest.name);
  if (first != nullptr && first->folder != manifest.folder) {
    console::warn(
        fmt::format(
            "a config that pins no version still gets {} {}, from {}",
            first->name,
            first->version,
            first->folder.string()));
  }
  return done;
}

ExitStatus plugin_remove(const Arguments& arguments) {
  for (const package::Slot& slot : package::remove(arguments.operand(0))) {
    fmt::print("removed {} {}\n", slot.name, slot.version);
  }
  return done;
}

}  // namespace redraft::cli
