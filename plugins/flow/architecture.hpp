// The sizes of a flow editor, and the parameters that they imply. The planner shares this, so it
// needs no LibTorch.
#pragma once

#include <filesystem>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>
#include <redraft/cxx/value.hpp>

namespace flow {

using Shapes = std::map<std::string, std::vector<int64_t>>;

/// The options that an export keeps, as the weights were trained under them.
struct Settings {
  double shift = 8;
  int64_t blank_side = 32;
  int64_t max_patches = 1024;

  NLOHMANN_DEFINE_TYPE_INTRUSIVE(Settings, shift, blank_side, max_patches)
};

struct Architecture {
  static constexpr int format_version = 1;
  static constexpr int64_t largest_size = 65536;
  static constexpr const char* file_name = "config.json";

  /// Attention tells offsets apart up to this many patches each way.
  static constexpr int64_t reach = 3;
  /// One for each such offset, and a last for any pair with a word in it.
  static constexpr int64_t relations = (2 * reach + 1) * (2 * reach + 1) + 1;

  int64_t patch_size;
  int64_t width;
  int64_t heads;
  int64_t feed_forward;
  int64_t encoder_layers;
  int64_t denoiser_layers;
  int64_t buckets;
  int64_t max_words;
  Settings settings;

  NLOHMANN_DEFINE_TYPE_INTRUSIVE(
      Architecture,
      patch_size,
      width,
      heads,
      feed_forward,
      encoder_layers,
      denoiser_layers,
      buckets,
      max_words)

  /// The numbers in one patch.
  int64_t patch_values() const { return 3 * patch_size * patch_size; }

  Shapes parameters() const {
    Shapes shapes{{"words.table", {buckets, width}}, {"positions.table", {max_words, width}}};
    const auto add_linear = [&](const std::string& name, int64_t from, int64_t to) {
      shapes[name + ".weight"] = {to, from};
      shapes[name + ".bias"] = {to};
    };
    const auto add_norm = [&](const std::string& name) {
      shapes[name + ".gain"] = {width};
      shapes[name + ".bias"] = {width};
    };
    const auto add_blocks = [&](const std::string& stack, int64_t layers) {
      for (int64_t layer = 0; layer < layers; ++layer) {
        const std::string block = stack + "." + std::to_string(layer);
        add_norm(block + ".attention_norm");
        add_linear(block + ".qkv", width, 3 * width);
        shapes[block + ".relations"] = {heads, relations};
        add_linear(block + ".mix", width, width);
        add_norm(block + ".feed_norm");
        add_linear(block + ".up", width, feed_forward);
        add_linear(block + ".down", feed_forward, width);
      }
    };
    add_linear("source", patch_values(), width);
    add_linear("place", 2, width);
    add_blocks("encoder", encoder_layers);
    add_linear("latent", patch_values() + 1, width);
    add_blocks("denoiser", denoiser_layers);
    add_norm("head_norm");
    add_linear("head", width, patch_values());
    return shapes;
  }

  /// What an exported folder holds in `file_name`.
  std::string to_text() const {
    return nlohmann::json{
               {"format", format_version}, {"flow_editor", *this}, {"settings", settings}}
               .dump(2) +
           "\n";
  }

  /// From the option `config` or `checkpoint`. An option that is given replaces the saved setting.
  static Architecture of(const rd::Record& options) {
    const bool from_scratch = options["checkpoint"].is_null();
    if (from_scratch && options["config"].is_null()) {
      throw rd::bad_option(
          "config", "give either `config`, to start from scratch, or `checkpoint`");
    }
    const auto configured = [&] {
      nlohmann::json sizes;
      for (const auto& [name, size] : options["config"].record()) {
        sizes[name] = size.integer();
      }
      return sizes.get<Architecture>();
    };
    Architecture found =
        from_scratch ? configured()
                     : read(std::filesystem::path(options["checkpoint"].text()) / file_name);
    found.check(from_scratch ? "config" : "checkpoint");
    if (!options["config"].is_null() && nlohmann::json(configured()) != nlohmann::json(found)) {
      throw rd::bad_option(
          "config", "it is not that of `checkpoint`; give either one, or both alike");
    }
    auto& [shift, blank_side, max_patches] = found.settings;
    shift = options["shift"].is_null() ? shift : options["shift"].number();
    blank_side = options["blank_side"].is_null() ? blank_side : options["blank_side"].integer();
    max_patches = options["max_patches"].is_null() ? max_patches : options["max_patches"].integer();
    return found;
  }

 private:
  static Architecture read(const std::filesystem::path& path) {
    try {
      const nlohmann::json json = nlohmann::json::parse(std::ifstream(path));
      if (json.at("format") != format_version) {
        throw rd::bad_option(
            "checkpoint",
            "its format is " + json.at("format").dump() + ", and this build reads " +
                std::to_string(format_version));
      }
      Architecture found = json.at("flow_editor");
      found.settings = json.value("settings", Settings());
      return found;
    } catch (const nlohmann::json::exception& error) {
      throw rd::bad_option(
          "checkpoint",
          "cannot read " + path.string() + " (" + error.what() +
              "); expected a folder that `redraft export --merged` wrote");
    }
  }

  void check(const std::string& option) const {
    if (settings.shift <= 0) {
      throw rd::bad_option(option, "shift must be above 0");
    }
    nlohmann::json sizes = *this;
    sizes.update({{"blank_side", settings.blank_side}, {"max_patches", settings.max_patches}});
    for (const auto& [name, size] : sizes.items()) {
      if (size < 1 || size > largest_size) {
        throw rd::bad_option(option, name + " must be from 1 to " + std::to_string(largest_size));
      }
    }
    if (width % heads != 0) {
      throw rd::bad_option(option, "width must be a multiple of heads");
    }
  }
};

}  // namespace flow
