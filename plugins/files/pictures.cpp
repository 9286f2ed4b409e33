#include "pictures.hpp"

#include <fstream>
#include <redraft/sdk/host.hpp>

namespace files {
namespace {

rd::Image load_picture(const std::filesystem::path& path) {
  std::error_code error;
  const uintmax_t size = file_size(path, error);
  if (error) {
    throw rd::bad_input(
        path.string() + ": cannot open the picture (" + error.message() +
        "); check the option 'image_root', or set 'skip_missing_images'");
  }
  rd::Bytes bytes(size);
  std::ifstream file(path, std::ios::binary);
  if (!file.read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes))) {
    throw rd::bad_input(path.string() + ": cannot read the picture; check its permissions");
  }
  try {
    return rd::decode_image(bytes);
  } catch (const rd::Error& thrown) {
    throw rd::Error(thrown.status(), path.string() + ": " + thrown.what());
  }
}

}  // namespace

PictureColumns::PictureColumns(const rd::Value& names, std::filesystem::path root)
    : root_(std::move(root)) {
  if (names.is_null()) {
    return;
  }
  for (const rd::Value& name : names.list()) {
    if (std::ranges::find(names_, name.text()) != names_.end()) {
      throw rd::bad_option("images", "the column '" + name.text() + "' is listed twice");
    }
    names_.push_back(name.text());
  }
}

std::vector<std::filesystem::path> PictureColumns::paths(const rd::Record& row) const {
  std::vector<std::filesystem::path> all;
  for (const std::string& name : names_) {
    std::ranges::move(cell_paths(row, name), std::back_inserter(all));
  }
  return all;
}

void PictureColumns::retype(rd::Record& types) const {
  for (const std::string& name : names_) {
    types.set(name, types[name].text() == "text" ? "image" : "list<image>");
  }
}

void PictureColumns::load(rd::Record& row, const rd::Record& types) const {
  for (const std::string& name : names_) {
    rd::List pictures;
    for (const std::filesystem::path& path : cell_paths(row, name)) {
      pictures.emplace_back(load_picture(path));
    }
    if (types[name].text() == "image") {
      row.set(name, pictures.empty() ? rd::Value() : pictures.front());
    } else {
      row.set(name, std::move(pictures));
    }
  }
}

std::vector<std::filesystem::path> PictureColumns::cell_paths(
    const rd::Record& row, const std::string& column) const {
  const rd::Value& cell = row[column];
  std::vector<std::filesystem::path> paths;
  for (const rd::Value& path : cell.kind() == RD_LIST ? cell.list() : rd::List{cell}) {
    if (path.is_null() || path == "") {
      continue;
    }
    if (path.kind() != RD_TEXT) {
      throw rd::bad_input(
          "the column '" + column + "' is listed in 'images', so it must hold a path or a list " +
          "of paths, not a value of type " + rd::kind_name(path.kind()));
    }
    paths.push_back(root_ / path.text());
  }
  return paths;
}

}  // namespace files
