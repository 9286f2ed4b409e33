#include "text/chat_format.hpp"

#include <fmt/format.h>

namespace vlm {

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

  void image_slots(int count) {
    for (int i = 0; i < count; ++i) {
      special("<image>");
      prompt_.image_slots.push_back(prompt_.tokens.size() - 1);
    }
  }

  Prompt finish() {
    flush();
    return std::move(prompt_);
  }

 private:
  void flush() {
    const Tokens tokens = tokenizer_.encode(std::exchange(pending_, {}));
    prompt_.tokens.insert(prompt_.tokens.end(), tokens.begin(), tokens.end());
  }

  const Tokenizer& tokenizer_;
  Prompt prompt_;
  std::string pending_;
};

ChatFormat::ChatFormat(
    std::unique_ptr<Tokenizer> tokenizer,
    const std::string& end_token,
    std::optional<Tiling> tiling,
    std::string reply_prefix)
    : tokenizer_(std::move(tokenizer)),
      end_token_(tokenizer_->special(end_token)),
      tiling_(tiling),
      reply_prefix_(std::move(reply_prefix)) {}

Prompt ChatFormat::prompt(const rd::List& messages) const {
  if (messages.empty()) {
    throw rd::bad_input("there are no messages");
  }
  for (const rd::Value& message : messages) {
    const rd::Value& role = message["role"];
    const bool known = role == "system" || role == "user" || role == "assistant";
    if (!known || message["content"].kind() != RD_LIST) {
      throw rd::bad_input(
          "a message needs a role (system, user or assistant) and a list as its content");
    }
  }
  PromptWriter writer(*tokenizer_);
  write_messages(writer, messages);
  return writer.finish();
}

Tokens ChatFormat::encode_reply(const rd::List& content) const {
  std::string text = reply_prefix_;
  for (const rd::Value& part : content) {
    text += part.text();
  }
  Tokens tokens = tokenizer_->encode(text);
  tokens.push_back(end_token_);
  return tokens;
}

std::string ChatFormat::decode_reply(std::span<const Token> tokens) const {
  const bool ended = !tokens.empty() && tokens.back() == end_token_;
  const std::string text = tokenizer_->decode(tokens.first(tokens.size() - (ended ? 1 : 0)));
  return text.substr(text.starts_with(reply_prefix_) ? reply_prefix_.size() : 0);
}

bool ChatFormat::may_reply_with(Token token) const {
  return token == end_token_ || tokenizer_->is_text(token);
}

void ChatFormat::write_content(PromptWriter& writer, const rd::List& content) const {
  for (const rd::Value& part : content) {
    if (part.kind() != RD_IMAGE) {
      writer.text(part.text());
    } else if (!tiling_) {
      throw rd::bad_input("this model reads only text, and a message holds an image");
    } else if (part.image().channels() != 3) {
      throw rd::bad_input("expected an RGB image, and got one with transparency");
    } else {
      writer.image(part.image());
      write_image(writer, tiling_->grid(part.image()));
    }
  }
}

void ChatFormat::write_image(PromptWriter& writer, Grid grid) const {
  writer.image_slots(grid.tiles() * tiling_->tokens_per_tile);
}

namespace {

class WordFormat final : public ChatFormat {
 public:
  WordFormat(std::unique_ptr<Tokenizer> tokenizer, const std::optional<Tiling>& tiling)
      : ChatFormat(std::move(tokenizer), "<end>", tiling) {}

 private:
  void write_messages(PromptWriter& writer, const rd::List& messages) const override {
    for (const rd::Value& message : messages) {
      for (const rd::Value& part : message["content"].list()) {
        write_content(writer, {part});
        writer.text(" ");
      }
      writer.special("<end>");
    }
  }
};

class ChatMlFormat final : public ChatFormat {
 public:
  ChatMlFormat(std::unique_ptr<Tokenizer> tokenizer, std::string default_system)
      : ChatFormat(std::move(tokenizer), "<|im_end|>", std::nullopt),
        default_system_(std::move(default_system)) {}

 private:
  void write_messages(PromptWriter& writer, const rd::List& messages) const override {
    if (!default_system_.empty() && messages.front()["role"] != "system") {
      write_turn(writer, "system", {default_system_});
    }
    for (const rd::Value& message : messages) {
      write_turn(writer, message["role"].text(), message["content"].list());
    }
    writer.special("<|im_start|>");
    writer.text("assistant\n");
  }

  void write_turn(PromptWriter& writer, const std::string& role, const rd::List& content) const {
    writer.special("<|im_start|>");
    writer.text(role + "\n");
    write_content(writer, content);
    writer.special("<|im_end|>");
    writer.text("\n");
  }

  std::string default_system_;
};

class SmolVlmFormat final : public ChatFormat {
 public:
  SmolVlmFormat(std::unique_ptr<Tokenizer> tokenizer, const Tiling& tiling)
      : ChatFormat(std::move(tokenizer), "<end_of_utterance>", tiling, " ") {}

 private:
  void write_messages(PromptWriter& writer, const rd::List& messages) const override {
    writer.special("<|im_start|>");
    for (const rd::Value& message : messages) {
      std::string speaker = message["role"].text();
      speaker[0] = static_cast<char>(speaker[0] - 'a' + 'A');
      const rd::List& content = message["content"].list();
      const bool image_first = !content.empty() && content.front().kind() == RD_IMAGE;
      writer.text(speaker + (image_first ? ":" : ": "));
      write_content(writer, content);
      writer.special("<end_of_utterance>");
      writer.text("\n");
    }
    writer.text("Assistant:");
  }

  void write_image(PromptWriter& writer, Grid grid) const override {
    const std::string border = "<fake_token_around_image>";
    for (int row = 1; row <= grid.rows; ++row) {
      for (int column = 1; column <= grid.columns; ++column) {
        writer.special(border);
        writer.special(fmt::format("<row_{}_col_{}>", row, column));
        writer.image_slots(tiling()->tokens_per_tile);
      }
      writer.text(row < grid.rows ? "\n" : "\n\n");
    }
    writer.special(border);
    writer.special("<global-img>");
    writer.image_slots(tiling()->tokens_per_tile);
    writer.special(border);
  }
};

/// The system message that a ChatML template spells out, or nothing.
std::string default_system_message(const std::string& chat_template) {
  const std::string opening = "<|im_start|>system\n";
  const size_t found = chat_template.find(opening);
  if (found == std::string::npos) {
    return "";
  }
  const size_t start = found + opening.size();
  return chat_template.substr(start, chat_template.find("<|im_end|>", start) - start);
}

}  // namespace

// No full Jinja engine is packaged, so a template is recognised by its telling parts.
std::unique_ptr<ChatFormat> make_chat_format(
    const std::string& chat_template,
    std::unique_ptr<Tokenizer> tokenizer,
    const std::optional<Tiling>& tiling) {
  const auto has = [&](std::string_view part) {
    return chat_template.find(part) != std::string::npos;
  };
  if (tiling && chat_template.starts_with("<|im_start|>") && has("<end_of_utterance>") &&
      has("'Assistant:'")) {
    return std::make_unique<SmolVlmFormat>(std::move(tokenizer), *tiling);
  }
  if (!tiling &&
      has("'<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>")) {
    return std::make_unique<ChatMlFormat>(
        std::move(tokenizer), default_system_message(chat_template));
  }
  throw rd::bad_input(
      fmt::format(
          "its chat template is not {}, the one supported for this architecture; it starts {:?}",
          tiling ? "SmolVLM's" : "SmolLM2's ChatML",
          chat_template.substr(0, 80)));
}

std::unique_ptr<ChatFormat> make_word_format(
    std::vector<std::string> words, const std::optional<Tiling>& tiling) {
  return std::make_unique<WordFormat>(
      make_word_tokenizer(
          std::move(words), {word_format_specials.begin(), word_format_specials.end()}),
      tiling);
}

}  // namespace vlm
