// How each family of models wants a conversation written.
#pragma once

#include <optional>
#include <redraft/cxx/value.hpp>

#include "text/tokenizer.hpp"
#include "vision/tiling.hpp"

namespace vlm {

struct Prompt {
  Tokens tokens;
  std::vector<rd::Image> images;
  std::vector<size_t> image_slots;  ///< The places in `tokens` that the images' features fill.
};

class PromptWriter;

class ChatFormat {
 public:
  virtual ~ChatFormat() = default;

  /// The conversation, up to where the assistant starts to reply. Throws RD_BAD_INPUT.
  Prompt prompt(const rd::List& messages) const;

  /// A reply as the model should write it, with its end token.
  Tokens encode_reply(const rd::List& content) const;
  std::string decode_reply(std::span<const Token> tokens) const;

  Token end_token() const { return end_token_; }
  bool may_reply_with(Token token) const;

  /// Absent for a model that reads only text.
  const std::optional<Tiling>& tiling() const { return tiling_; }

 protected:
  /// `reply_prefix` is text that starts every reply and is no part of its content.
  ChatFormat(
      std::unique_ptr<Tokenizer> tokenizer,
      const std::string& end_token,
      std::optional<Tiling> tiling,
      std::string reply_prefix = "");

  void write_content(PromptWriter& writer, const rd::List& content) const;

 private:
  virtual void write_messages(PromptWriter& writer, const rd::List& messages) const = 0;
  virtual void write_image(PromptWriter& writer, Grid grid) const;

  std::unique_ptr<Tokenizer> tokenizer_;
  Token end_token_;
  std::optional<Tiling> tiling_;
  std::string reply_prefix_;
};

/// The format that a checkpoint's Jinja template describes. Refuses one that it does not know.
std::unique_ptr<ChatFormat> make_chat_format(
    const std::string& chat_template,
    std::unique_ptr<Tokenizer> tokenizer,
    const std::optional<Tiling>& tiling);

/// For a model started from scratch: each message is its content and an end token.
std::unique_ptr<ChatFormat> make_word_format(
    std::vector<std::string> words, const std::optional<Tiling>& tiling);

/// The word format's special tokens, which follow the words.
constexpr std::array word_format_specials{"<end>", "<image>"};

}  // namespace vlm
