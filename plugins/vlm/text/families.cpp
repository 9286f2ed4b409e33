// How each family of models wants a conversation written.
#include <fmt/format.h>

#include "text/chat_format.hpp"

namespace vlm {
namespace {

constexpr std::string_view thought_end = "</think>";

class WordFormat final : public ChatFormat {
 public:
  WordFormat(std::unique_ptr<Tokenizer> tokenizer, const SiglipConfig* tower)
      : ChatFormat(std::move(tokenizer), "<end>") {
    if (tower != nullptr) {
      tiling_ = tower->tiling;
    }
  }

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

  void write_image(PromptWriter& writer, const rd::Image& image) const override {
    if (!tiling_) {
      return ChatFormat::write_image(writer, image);
    }
    writer.image_slots(tiling_->grid(image).tiles() * tiling_->tokens_per_tile);
  }

  std::optional<Tiling> tiling_;
};

/// The ways in which ChatML templates differ.
struct Dialect {
  std::string default_system;
  bool always_thinks;
  bool forgets_thoughts;  ///< Earlier replies are shown without theirs.
  std::optional<Patching> patching;
};

/// SmolLM2's and Qwen's.
class ChatMlFormat final : public ChatFormat {
 public:
  ChatMlFormat(std::unique_ptr<Tokenizer> tokenizer, Dialect dialect)
      : ChatFormat(std::move(tokenizer), "<|im_end|>"), dialect_(std::move(dialect)) {}

 private:
  bool always_thinks() const override { return dialect_.always_thinks; }

  void write_messages(PromptWriter& writer, const rd::List& messages) const override {
    if (!dialect_.default_system.empty() && messages.front()["role"] != "system") {
      write_turn(writer, "system", {dialect_.default_system});
    }
    for (const rd::Value& message : messages) {
      const std::string& role = message["role"].text();
      const rd::List& content = message["content"].list();
      const bool forget = dialect_.forgets_thoughts && role == "assistant";
      write_turn(writer, role, forget ? after_thought(content) : content);
    }
    writer.special("<|im_start|>");
    writer.text("assistant\n");
  }

  static rd::List after_thought(const rd::List& content) {
    rd::List kept;
    for (const rd::Value& part : content) {
      const size_t end =
          part.kind() == RD_TEXT ? part.text().rfind(thought_end) : std::string::npos;
      if (end == std::string::npos) {
        kept.push_back(part);
      } else {
        kept = {without_leading_newlines(part.text().substr(end + thought_end.size()))};
      }
    }
    return kept;
  }

  void write_turn(PromptWriter& writer, const std::string& role, const rd::List& content) const {
    writer.special("<|im_start|>");
    writer.text(role + "\n");
    write_content(writer, content);
    writer.special("<|im_end|>");
    writer.text("\n");
  }

  void write_image(PromptWriter& writer, const rd::Image& image) const override {
    if (!dialect_.patching) {
      return ChatFormat::write_image(writer, image);
    }
    const Size tokens = dialect_.patching->tokens(image);
    writer.special("<|vision_start|>");
    for (int row = 0; row < tokens.height; ++row) {
      for (int column = 0; column < tokens.width; ++column) {
        writer.image_slot("<|image_pad|>", {row, column});
      }
    }
    writer.special("<|vision_end|>");
  }

  Dialect dialect_;
};

class SmolVlmFormat final : public ChatFormat {
 public:
  SmolVlmFormat(std::unique_ptr<Tokenizer> tokenizer, const Tiling& tiling)
      : ChatFormat(std::move(tokenizer), "<end_of_utterance>", " "), tiling_(tiling) {}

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

  void write_image(PromptWriter& writer, const rd::Image& image) const override {
    const Grid grid = tiling_.grid(image);
    const std::string border = "<fake_token_around_image>";
    for (int row = 1; row <= grid.rows; ++row) {
      for (int column = 1; column <= grid.columns; ++column) {
        writer.special(border);
        writer.special(fmt::format("<row_{}_col_{}>", row, column));
        writer.image_slots(tiling_.tokens_per_tile);
      }
      writer.text(row < grid.rows ? "\n" : "\n\n");
    }
    writer.special(border);
    writer.special("<global-img>");
    writer.image_slots(tiling_.tokens_per_tile);
    writer.special(border);
  }

  Tiling tiling_;
};

/// A template with one spelling of a line's end, whether in its text or in Jinja's strings.
std::string with_plain_newlines(std::string_view source) {
  std::string text;
  while (!source.empty()) {
    const bool is_newline = source.starts_with("\\n") || source.starts_with("\r\n");
    text += is_newline ? '\n' : source.front();
    source.remove_prefix(is_newline ? 2 : 1);
  }
  return text;
}

/// The system message that a ChatML template spells out, or nothing.
std::string default_system_message(const std::string& source) {
  const std::string opening = "<|im_start|>system\n";
  for (size_t at = source.find(opening); at != std::string::npos; at = source.find(opening, at)) {
    at += opening.size();
    std::string message = source.substr(at, source.find("<|im_end|>", at) - at);
    const bool is_code = message.starts_with('\'') || message.starts_with('"') ||
                         message.find("{{") != std::string::npos ||
                         message.find("{%") != std::string::npos;
    if (!is_code) {
      return message;
    }
  }
  return "";
}

}  // namespace

// No full Jinja engine is packaged, so a template is recognised by its telling parts.
std::unique_ptr<ChatFormat> make_chat_format(
    const std::string& chat_template,
    std::unique_ptr<Tokenizer> tokenizer,
    const ModelConfig& config) {
  const std::string source = with_plain_newlines(chat_template);
  const auto has = [&](std::string_view part) { return source.find(part) != std::string::npos; };
  const auto unknown = [&](std::string_view expected) {
    return rd::bad_input(
        fmt::format(
            "its chat template is not {}, the one supported for this architecture; it starts {:?}",
            expected,
            chat_template.substr(0, 80)));
  };
  if (const auto* tower = std::get_if<SiglipConfig>(&config.tower)) {
    if (!source.starts_with("<|im_start|>") || !has("<end_of_utterance>") || !has("'Assistant:'")) {
      throw unknown("SmolVLM's");
    }
    return std::make_unique<SmolVlmFormat>(std::move(tokenizer), tower->tiling);
  }
  if (!has("<|im_start|>assistant\n") || !has("<|im_end|>")) {
    throw unknown("ChatML");
  }
  Dialect dialect{
      .default_system = default_system_message(source),
      .always_thinks = has("<|im_start|>assistant\n<think>\n"),
      .forgets_thoughts = has("split('</think>')")};
  if (const auto* tower = std::get_if<QwenTowerConfig>(&config.tower)) {
    if (!has("<|vision_start|><|image_pad|><|vision_end|>")) {
      throw unknown("Qwen's ChatML with pictures");
    }
    dialect.patching = tower->patching;
  }
  return std::make_unique<ChatMlFormat>(std::move(tokenizer), std::move(dialect));
}

std::unique_ptr<ChatFormat> make_word_format(
    std::vector<std::string> words, const ModelConfig& config) {
  return std::make_unique<WordFormat>(
      make_word_tokenizer(
          std::move(words), {word_format_specials.begin(), word_format_specials.end()}),
      std::get_if<SiglipConfig>(&config.tower));
}

}  // namespace vlm
