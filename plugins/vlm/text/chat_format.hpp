// A conversation as tokens. families.cpp has each family's way to write one.
#pragma once

#include <optional>
#include <redraft/cxx/value.hpp>

#include "model/config.hpp"
#include "model/token_tree.hpp"

namespace vlm {

/// A token that a picture's features fill.
struct ImageSlot {
  size_t index;
  Cell cell;
};

struct Prompt {
  Tokens tokens;
  std::vector<rd::Image> images;
  std::vector<ImageSlot> image_slots;
  bool opens_thought = false;  ///< Whether it ends with the <think> that starts the reply.
};

/// Encodes each stretch of text between special tokens as a whole, as a tokenizer does with a
/// rendered template.
class PromptWriter {
 public:
  explicit PromptWriter(const Tokenizer& tokenizer) : tokenizer_(tokenizer) {}

  void text(std::string_view text) { pending_ += text; }

  void special(const std::string& name) {
    flush();
    prompt_.tokens.push_back(tokenizer_.special(name));
  }

  void image(const rd::Image& image) { prompt_.images.push_back(image); }

  void image_slot(const std::string& name, Cell cell) {
    special(name);
    prompt_.image_slots.push_back({prompt_.tokens.size() - 1, cell});
  }

  /// Slots that take their positions as text does.
  void image_slots(int count) {
    for (int i = 0; i < count; ++i) {
      image_slot("<image>", {});
    }
  }

  Prompt finish() {
    flush();
    return std::move(prompt_);
  }

 private:
  void flush() {
    if (pending_.empty()) {
      return;
    }
    const Tokens tokens = tokenizer_.encode(std::exchange(pending_, {}));
    prompt_.tokens.insert(prompt_.tokens.end(), tokens.begin(), tokens.end());
  }

  const Tokenizer& tokenizer_;
  Prompt prompt_;
  std::string pending_;
};

class ChatFormat {
 public:
  virtual ~ChatFormat() = default;

  /// The conversation, up to where the assistant starts to reply. Without `may_think`, a model that
  /// always thinks first is given an empty thought. Throws RD_BAD_INPUT.
  Prompt prompt(const rd::List& messages, bool may_think = true) const;

  /// A reply as the model should write it, with its end token.
  Tokens encode_reply(const Prompt& prompt, const rd::List& content) const;
  std::string decode_reply(const Prompt& prompt, std::span<const Token> tokens) const;

  const Tokenizer& tokenizer() const { return *tokenizer_; }
  Token end_token() const { return end_token_; }
  bool may_reply_with(Token token) const;

 protected:
  /// `reply_prefix` is text that starts every reply and is no part of its content.
  ChatFormat(
      std::unique_ptr<Tokenizer> tokenizer,
      const std::string& end_token,
      std::string reply_prefix = "");

  void write_content(PromptWriter& writer, const rd::List& content) const;

  /// Refuses it, unless overridden.
  virtual void write_image(PromptWriter& writer, const rd::Image& image) const;

 private:
  virtual void write_messages(PromptWriter& writer, const rd::List& messages) const = 0;
  virtual bool always_thinks() const { return false; }

  std::unique_ptr<Tokenizer> tokenizer_;
  Token end_token_;
  std::string reply_prefix_;
};

inline std::string without_leading_newlines(std::string text) {
  return text.erase(0, text.find_first_not_of('\n'));
}

/// The format that a checkpoint's Jinja template describes. Refuses one that it does not know.
std::unique_ptr<ChatFormat> make_chat_format(
    const std::string& chat_template,
    std::unique_ptr<Tokenizer> tokenizer,
    const ModelConfig& config);

/// For a model started from scratch: each message is its content and an end token.
std::unique_ptr<ChatFormat> make_word_format(
    std::vector<std::string> words, const ModelConfig& config);

/// The word format's special tokens, which follow the words.
constexpr std::array word_format_specials{"<end>", "<image>"};

}  // namespace vlm
