#include "prompt.hpp"

#include <fstream>
#include <redraft/sdk/template.hpp>

namespace prompted {
namespace {

std::string read_template_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file || std::filesystem::is_directory(path)) {
    throw rd::bad_option("template_file", "cannot read the file " + path);
  }
  std::string text{std::istreambuf_iterator<char>(file), {}};
  // The same prompt, whichever editor saved it.
  std::erase(text, '\r');
  if (constexpr std::string_view mark = "\xEF\xBB\xBF"; text.starts_with(mark)) {
    text.erase(0, mark.size());
  }
  try {
    static_cast<void>(rd::Json(text).dump());
  } catch (const rd::Json::type_error&) {
    throw rd::bad_option("template_file", path + " is not UTF-8 text; save it as UTF-8");
  }
  return std::string(trim(text));
}

void add_images(const rd::Value& value, rd::List& content) {
  if (value.kind() == RD_IMAGE) {
    content.push_back(value);
  } else if (value.kind() == RD_LIST) {
    for (const rd::Value& element : value.list()) {
      add_images(element, content);
    }
  }
}

rd::Record message(const char* role, rd::List content) {
  return {{"role", role}, {"content", std::move(content)}};
}

}  // namespace

Prompt::Prompt(const rd::Record& options, std::vector<std::string> ports, rd::Record constants)
    : constants_(std::move(constants)), system_(options["system"]) {
  for (const auto& [name, value] : constants_) {
    ports.push_back(name);
  }
  const rd::Value& file = options["template_file"];
  template_ = std::make_unique<const rd::Template>(
      file.is_null() ? "template" : "template_file",
      file.is_null() ? options["template"].text() : read_template_file(file.text()),
      std::move(ports),
      options["variables"]);
}

Prompt::~Prompt() = default;

rd::Record Prompt::request(const rd::Record& input) const {
  rd::Record values = constants_;
  rd::List content;
  add_images(input["images"], content);
  for (const auto& [name, value] : input) {
    values.set(name, value);
    if (name != "images" && name != "output") {
      add_images(value, content);
    }
  }
  add_images(input["output"], content);
  if (input["images"].is_null()) {
    values.set("images", rd::List{});
  }
  content.emplace_back(template_->render(values));

  rd::List messages;
  if (!system_.is_null()) {
    messages.emplace_back(message("system", {system_}));
  }
  messages.emplace_back(message("user", std::move(content)));
  return {{"messages", std::move(messages)}};
}

std::string reply_text(const rd::Value& reply) {
  std::string text;
  for (const rd::Value& part : reply["content"].list()) {
    if (part.kind() == RD_TEXT) {
      text += part.text();
    }
  }
  return text;
}

rd::Record text_reply(std::string text) {
  return {{"content", rd::List{std::move(text)}}};
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  const size_t first = text.find_first_not_of(blanks);
  if (first == std::string_view::npos) {
    return {};
  }
  return text.substr(first, text.find_last_not_of(blanks) + 1 - first);
}

}  // namespace prompted
