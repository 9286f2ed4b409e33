// What the prompted components share: a request from a template, and the text of a reply.
#pragma once

#include <optional>
#include <redraft/sdk/template.hpp>

#include "conversation.hpp"

namespace prompted {

/// Reads the options `template`, `template_file`, `variables`, `system`, `history` and `image_tag`.
class Prompt {
 public:
  /// The template may read the inputs called `ports`, the fields of `constants`, and `pictures`.
  /// The first port is the user's turn. A fault in the template is blamed on its option's name with
  /// `blame_prefix` before it.
  Prompt(
      const rd::Record& options,
      std::vector<std::string> ports,
      rd::Record constants = {},
      const std::string& blame_prefix = "");

  /// Of the pictures. With `output_last`, `images` also come first.
  enum class Order { output_last, as_given };

  /// The system message, the earlier turns, and the template's text with its pictures.
  rd::Record request(const rd::Record& input) const;

  /// For a model that sees only `shown`, in which the other inputs are null.
  rd::Record request(const rd::Record& input, const rd::Record& shown, Order order) const;

  bool reads(const std::string& name) const;

  /// The option that gave the template.
  const std::string& option() const { return option_; }

 private:
  /// See Pictures::mark_tags for `any_port`.
  rd::Record compose(const rd::Record& input, rd::Record shown, Order order, bool any_port) const;
  std::string render(const rd::Record& shown, rd::List picture_ports) const;
  rd::List earlier_messages(std::vector<Turn> turns, Pictures& pictures) const;

  std::string option_;
  std::string question_port_;
  std::string history_;  // The option, or "variable" when the config has its own use for the name.
  std::string image_tag_;
  bool has_own_tags_ = false;
  rd::Record constants_;
  rd::Value system_;
  std::optional<rd::Template> template_;
};

/// The same text, whichever editor saved the file. Blames `option` when it is not UTF-8 text.
std::string read_text_file(const std::string& option, const std::string& path);

/// The option's text. Refuses a file's name, which belongs under `file_key`.
std::string inline_text(
    const std::string& option, const rd::Value& text, std::string_view file_key);

std::string reply_text(const rd::Value& reply);
rd::Record text_reply(std::string text);

std::string_view trim(std::string_view text, std::string_view blanks = " \t\r\n");

/// At most its last `size` bytes.
inline std::string_view tail(std::string_view text, size_t size) {
  return text.substr(text.size() - std::min(size, text.size()));
}

/// Where `part`, which points into `whole`, starts.
inline size_t offset(std::string_view part, std::string_view whole) {
  return static_cast<size_t>(part.data() - whole.data());
}

inline void overwrite(std::string& text, size_t at, size_t size, char filler) {
  std::fill_n(&text[at], size, filler);
}

/// What a model is told when its reply was unreadable.
inline std::string asking_for(const std::string& form) {
  return "That reply could not be read. Reply again, with only " + form;
}

inline rd::Error unreadable(const std::string& reason) {
  return {RD_UNREADABLE, reason};
}

}  // namespace prompted
