// What the prompted components share: a request from a template, and the text of a reply.
#pragma once

#include <redraft/cxx/value.hpp>

namespace rd {
class Template;
}

namespace prompted {

/// Reads the options `template`, `template_file`, `variables` and `system`.
class Prompt {
 public:
  /// The template may read the inputs called `ports`, and the fields of `constants`.
  Prompt(const rd::Record& options, std::vector<std::string> ports, rd::Record constants = {});
  ~Prompt();

  /// Every image among the inputs, with `images` first and `output` last, and then the text.
  rd::Record request(const rd::Record& input) const;

 private:
  rd::Record constants_;
  rd::Value system_;
  std::unique_ptr<const rd::Template> template_;
};

std::string reply_text(const rd::Value& reply);
rd::Record text_reply(std::string text);

std::string_view trim(std::string_view text);

inline rd::Error unreadable(const std::string& reason) {
  return {RD_UNREADABLE, reason};
}

}  // namespace prompted
