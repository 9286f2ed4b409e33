#include "prompt.hpp"

#include <fmt/format.h>

#include <filesystem>
#include <fstream>
#include <redraft/cxx/json.hpp>
#include <redraft/cxx/text.hpp>
#include <redraft/sdk/host.hpp>

namespace prompted {
namespace {

bool is_text(const std::string& bytes) {
  try {
    static_cast<void>(rd::Json(bytes).dump());
  } catch (const rd::Json::type_error&) {
    return false;
  }
  return bytes.find('\0') == std::string::npos;  // UTF-16 with no mark is otherwise valid UTF-8.
}

rd::Record message(std::string_view role, rd::List content) {
  return {{"role", role}, {"content", std::move(content)}};
}

std::vector<rd::Record::Field> in_order(const rd::Record& inputs, Prompt::Order order) {
  std::vector<rd::Record::Field> fields(inputs.begin(), inputs.end());
  if (order == Prompt::Order::output_last) {
    std::ranges::stable_sort(fields, {}, [](const rd::Record::Field& field) {
      return std::pair(field.first != "images", field.first == "output");
    });
  }
  return fields;
}

/// A prompt that was pasted from Python would be sent with `{name}` in place of the input.
void warn_of_placeholder(
    const std::string& option, std::string_view source, const std::string& name) {
  const std::string mark = "{" + name + "}";
  for (size_t at = source.find(mark); at != source.npos; at = source.find(mark, at + 1)) {
    if (!source.substr(0, at).ends_with('{')) {
      rd::warn(
          fmt::format(
              "'{}' has {}, which is sent as it stands; write {} to insert the input",
              option,
              mark,
              "{{ " + name + " }}"));
      return;
    }
  }
}

}  // namespace

Prompt::Prompt(
    const rd::Record& options,
    std::vector<std::string> ports,
    rd::Record constants,
    const std::string& blame_prefix)
    : question_port_(ports.front()),
      history_(options["history"].text()),
      image_tag_(options["image_tag"].text()),
      constants_(std::move(constants)),
      system_(options["system"]) {
  const rd::Value& file = options["template_file"];
  option_ = blame_prefix + (file.is_null() ? "template" : "template_file");
  const std::string source = file.is_null()
                                 ? inline_text(option_, options["template"], "template_file")
                                 : read_text_file(option_, file.text());
  const rd::Value& variables = options["variables"];
  for (const std::string& name : ports) {
    warn_of_placeholder(option_, source, name);
  }
  for (const rd::Value& name : variables.is_null() ? rd::List{} : variables.list()) {
    warn_of_placeholder(option_, source, name.text());
    history_ = name == "history" ? "variable" : history_;
  }

  ports.emplace_back("pictures");
  for (const auto& [name, value] : constants_) {
    ports.push_back(name);
  }
  const std::string marked = with_tags_marked(source, image_tag_);
  has_own_tags_ = marked != source;
  template_.emplace(option_, marked, std::move(ports), variables);
}

bool Prompt::reads(const std::string& name) const {
  return template_->reads(name);
}

rd::Record Prompt::request(const rd::Record& input) const {
  return compose(input, input, Order::output_last, true);
}

rd::Record Prompt::request(const rd::Record& input, const rd::Record& shown, Order order) const {
  return compose(input, shown, order, false);
}

rd::Record Prompt::compose(
    const rd::Record& input, rd::Record shown, Order order, bool any_port) const {
  if (history_ != "variable" && !is_from_model(input, "history")) {
    shown.set("history", {});  // Or pictures in an unrelated column of that name would be sent.
  }
  Pictures pictures(in_order(shown, order));

  const rd::Value question = shown[question_port_];
  const bool asks = !question.is_null() && reads(question_port_);
  const bool sends_turns = history_ == "turns";
  // Turns that are not shown still hold some of the tags, and matter for nothing else.
  const bool shows_turns = sends_turns || (history_ == "quoted" && asks);
  const bool has_tag =
      asks && !image_tag_.empty() && question.text().find(image_tag_) != std::string::npos;
  std::vector<Turn> turns =
      shows_turns || has_tag ? read_history(input["history"]) : std::vector<Turn>();
  const bool has_history = !turns.empty();
  turns.push_back({"user", question.is_null() ? "" : question.text(), question_port_});

  const bool is_tagged =
      (asks || has_history) && pictures.mark_tags(turns, image_tag_, input, any_port);
  if (sends_turns && !is_tagged && !has_own_tags_) {
    pictures.mark_first_question(turns, input);
  }
  if (asks) {
    const bool quotes = has_history && history_ == "quoted";
    shown.set(question_port_, quotes ? transcript(turns) : turns.back().text);
  }
  turns.resize(sends_turns ? turns.size() - 1 : 0);

  rd::List messages = earlier_messages(std::move(turns), pictures);
  messages.emplace_back(message("user", pictures.last_content(render(shown, pictures.ports()))));
  return {{"messages", std::move(messages)}};
}

std::string Prompt::render(const rd::Record& shown, rd::List picture_ports) const {
  rd::Record values = constants_;
  values.set("pictures", std::move(picture_ports));
  for (const auto& [name, value] : shown) {
    values.set(name, value);
  }
  for (const char* list : {"images", "references"}) {
    if (shown[list].is_null()) {
      values.set(list, rd::List{});
    }
  }
  return template_->render(values);
}

rd::List Prompt::earlier_messages(std::vector<Turn> turns, Pictures& pictures) const {
  rd::List messages;
  if (!system_.is_null() && !turns.empty() && turns.front().role == "system") {
    turns.front().text.insert(0, system_.text() + "\n\n");  // Many chat templates take only one.
  } else if (!system_.is_null()) {
    messages.emplace_back(message("system", {system_}));
  }
  bool was_asked = false;
  for (const Turn& turn : turns) {
    rd::Record sent = message(turn.role, pictures.content(turn.text));
    if (turn.role == "assistant" && was_asked) {
      sent.set("demonstration", true);
    }
    was_asked = was_asked || turn.role == "user";
    messages.emplace_back(std::move(sent));
  }
  return messages;
}

std::string inline_text(
    const std::string& option, const rd::Value& text, std::string_view file_key) {
  const std::string& words = text.text();
  const std::string extension = rd::lower_case(std::filesystem::path(words).extension().string());
  const bool is_one_word = words.find_first_of(" \n{") == std::string::npos;
  if (is_one_word &&
      (extension == ".md" || extension == ".txt" || extension == ".jinja" || extension == ".j2")) {
    throw rd::bad_option(
        option,
        fmt::format(
            R"(the model would be sent the file's name, and not its text; write {} = "{}")",
            file_key,
            words));
  }
  return words;
}

std::string read_text_file(const std::string& option, const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file || std::filesystem::is_directory(path)) {
    throw rd::bad_option(option, "cannot read the file " + path);
  }
  std::string text{std::istreambuf_iterator<char>(file), {}};
  for (size_t at = text.find('\r'); at != std::string::npos; at = text.find('\r', at)) {
    text.replace(at, text[at + 1] == '\n' ? 2 : 1, "\n");
  }
  if (constexpr std::string_view mark = "\xEF\xBB\xBF"; text.starts_with(mark)) {
    text.erase(0, mark.size());
  }
  if (!is_text(text)) {
    throw rd::bad_option(option, path + " is not UTF-8 text; save it as UTF-8");
  }
  return std::string(trim(text));
}

std::string reply_text(const rd::Value& reply) {
  return rd::text_of_content(reply["content"]);
}

rd::Record text_reply(std::string text) {
  return {{"content", rd::List{std::move(text)}}};
}

std::string_view trim(std::string_view text, std::string_view blanks) {
  const size_t first = text.find_first_not_of(blanks);
  if (first == std::string_view::npos) {
    return {};
  }
  return text.substr(first, text.find_last_not_of(blanks) + 1 - first);
}

}  // namespace prompted
