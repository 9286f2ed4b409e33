#include "plugins/package/pack.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "plugins/package/archive.hpp"
#include "plugins/package/platform.hpp"
#include "plugins/package/signing.hpp"
#include "plugins/package/staging.hpp"

namespace redraft::package {

namespace {

namespace fs = std::filesystem;

std::string file_name(const Index& index) {
  const std::string platform = index.platform == any_platform ? "" : "-" + index.platform;
  return fmt::format("{}-{}{}{}", index.name, index.version, platform, package_extension);
}

}  // namespace

Packed pack(const PackOrder& order, const Catalog& catalog) {
  const bool into_folder = order.out.empty() || fs::is_directory(order.out);
  const fs::path destination = into_folder ? order.out : order.out.parent_path();
  const bool named_as_package = into_folder || order.out.extension() == package_extension;
  if (!named_as_package && is_inside(order.out, order.folder)) {
    throw UsageError(
        {order.out},
        fmt::format(
            "the next package would hold this one; end its name in {}, or put it outside the "
            "plugin's folder",
            package_extension));
  }
  const Scratch scratch(fs::current_path() / destination);
  const fs::path stage = scratch.stage();
  Packed packed{.left_out = stage_folder(order.folder, stage)};
  scratch.labelled(order.folder, [&] {
    try {
      packed.index = check_staged(stage, true, catalog);
    } catch (const UsageError& error) {
      const std::string hint = fmt::format("\nleft out: {}", fmt::join(packed.left_out, ", "));
      throw UsageError(error.what() + (packed.left_out.empty() ? "" : hint));
    }
  });

  std::vector<std::string> records{std::string(index_path)};
  if (order.key) {
    const std::string text = read_text(stage / index_path);
    const std::string signature = sign(text, *order.key);
    packed.signer = verify(text, signature, *order.key);
    write_text(stage, signature_path, signature);
    records.emplace_back(signature_path);
  }
  std::vector<File> entries = describe(stage, records);
  entries.insert(entries.end(), packed.index.files.begin(), packed.index.files.end());
  write_archive(scratch / "package", stage, entries);
  packed.file = into_folder ? destination / file_name(packed.index) : order.out;
  fs::rename(scratch / "package", packed.file);
  return packed;
}

}  // namespace redraft::package
