#include "text/chat_format.hpp"

#include <fmt/format.h>

#include <utility>

namespace vlm {
namespace {

/// No UTF-8 holds this byte. It follows the first byte of a spelling that is to stay plain text.
constexpr char escape = '\xff';

std::string unescaped(std::string text) {
  std::erase(text, escape);
  return text;
}

std::string after_thought_start(std::string_view reply, std::string_view opened) {
  reply.remove_prefix(reply.starts_with(opened) ? opened.size() : thought_start.size());
  return std::string(reply.substr(std::min(reply.find_first_not_of('\n'), reply.size())));
}

}  // namespace

ChatFormat::ChatFormat(std::unique_ptr<Tokenizer> tokenizer, Markup markup)
    : tokenizer_(std::move(tokenizer)),
      markup_(std::move(markup)),
      end_tokens_{tokenizer_->special(markup_.end)},
      placeholder_(markup_.write_image ? tokenizer_->special(markup_.placeholder) : -1) {
  for (const Token token : markup_.other_ends) {
    if (tokenizer_->has(token) && token != placeholder_ && !ends_reply(token)) {
      end_tokens_.push_back(token);
    }
  }
  for (const auto& [spelling, token] : tokenizer_->specials()) {
    initials_.insert(spelling.front());
    // An ordinary token that ends a reply stays in it, as in transformers.
    if (ends_reply(token)) {
      markup_.framing.insert(token);
    }
  }
}

bool have_same_pixels(const rd::Image& one, const rd::Image& other) {
  return one == other || (one.width() == other.width() && one.height() == other.height() &&
                          std::ranges::equal(one.pixels(), other.pixels()));
}

bool Prompt::continues(const Prompt& earlier) const {
  return tokens.size() > earlier.tokens.size() && images.size() >= earlier.images.size() &&
         std::equal(earlier.tokens.begin(), earlier.tokens.end(), tokens.begin()) &&
         std::equal(earlier.images.begin(), earlier.images.end(), images.begin(), have_same_pixels);
}

Prompt ChatFormat::prompt(const rd::List& messages, bool may_think) const {
  if (messages.empty()) {
    throw rd::bad_input("there are no messages");
  }
  Prompt prompt;
  std::vector<Turn> turns;
  for (const rd::Value& message : messages) {
    turns.push_back(read_turn(message, prompt.images));
  }
  std::string text = with_images(markup_.write_turns(turns), prompt);
  if (const std::string thought = open_thought(text, markup_.end); may_think) {
    prompt.thought = unescaped(thought);
  } else if (!thought.empty()) {
    text += empty_thought;
  }
  prompt.reply_prefix = markup_.space_after_colon && text.ends_with(':') ? " " : "";
  prompt.tokens = encode(text);
  for (size_t at = text.find(escape); at != std::string::npos; at = text.find(escape, at + 1)) {
    constexpr size_t longest = 128;
    const std::string rest = unescaped(text.substr(at - 1, longest));
    for (const auto& [spelling, token] : tokenizer_->specials()) {
      prompt.spelt_token = rest.starts_with(spelling) ? spelling : prompt.spelt_token;
    }
  }
  auto next = prompt.tokens.begin();
  for (ImageSlot& slot : prompt.image_slots) {
    next = std::find(next, prompt.tokens.end(), placeholder_);
    if (next == prompt.tokens.end()) {
      throw rd::bad_input("another special token's spelling hides " + markup_.placeholder);
    }
    slot.index = next++ - prompt.tokens.begin();
  }
  return prompt;
}

Tokens ChatFormat::encode_reply(const Prompt& prompt, const rd::List& content) const {
  std::string text = prompt.reply_prefix;
  for (const rd::Value& part : content) {
    if (part.kind() == RD_IMAGE) {
      throw rd::bad_input("this model writes only text, and a reply to learn holds an image");
    }
    text += part.text();
  }
  if (!prompt.thought.empty()) {
    text = text.starts_with(thought_start) ? after_thought_start(text, prompt.thought)
                                           : std::string(empty_thought) + text;
  }
  Tokens tokens = encode(escaped(text, /*is_reply=*/true));
  tokens.push_back(end_tokens_.front());
  return tokens;
}

std::vector<EarlierReply> ChatFormat::earlier_replies(
    const Prompt& whole, const rd::List& messages) const {
  std::vector<EarlierReply> replies;
  for (auto message = messages.begin(); message != messages.end(); ++message) {
    if ((*message)["demonstration"] != rd::Value(true)) {
      continue;
    }
    const Prompt own = prompt({messages.begin(), message});
    Tokens reply = encode_reply(own, (*message)["content"].list());
    Tokens both = own.tokens;
    both.insert(both.end(), reply.begin(), reply.end());
    const int64_t alike = std::ranges::mismatch(both, whole.tokens).in1 - both.begin();
    const int64_t shared = std::min(alike, std::ssize(own.tokens));
    if (!own.image_slots.empty() && std::cmp_greater_equal(own.image_slots.back().index, shared)) {
      throw rd::bad_input(
          "the chat template rewrites what comes before a picture as the conversation goes on, so "
          "vlm/chat cannot learn its earlier replies; transformers/chat can");
    }
    replies.push_back(
        {static_cast<size_t>(shared),
         {own.tokens.begin() + shared, own.tokens.end()},
         std::move(reply),
         std::ssize(both) - alike});
  }
  return replies;
}

std::string ChatFormat::decode_reply(const Prompt& prompt, std::span<const Token> tokens) const {
  Tokens words(tokens.begin(), tokens.end());
  std::erase_if(words, [this](Token token) { return !is_content(token); });
  const std::string text = tokenizer_->decode(words);
  return prompt.thought +
         text.substr(text.starts_with(prompt.reply_prefix) ? prompt.reply_prefix.size() : 0);
}

bool ChatFormat::is_content(Token token) const {
  return tokenizer_->has(token) && !markup_.framing.contains(token);
}

Turn ChatFormat::read_turn(const rd::Value& message, std::vector<rd::Image>& images) const {
  const rd::Value& role = message["role"];
  const bool known = role == "system" || role == "user" || role == "assistant";
  if (!known || message["content"].kind() != RD_LIST) {
    throw rd::bad_input(
        "a message needs a role (system, user or assistant) and a list as its content");
  }
  Turn turn{role.text(), {}};
  for (const rd::Value& part : message["content"].list()) {
    if (part.kind() != RD_IMAGE) {
      turn.parts.emplace_back(escaped(part.text(), role == "assistant"));
    } else if (!markup_.write_image) {
      throw rd::bad_input("this model reads only text, and a message holds an image");
    } else if (part.image().channels() != 3) {
      throw rd::bad_input("expected an RGB image, and got one with transparency");
    } else {
      turn.parts.emplace_back();
      images.push_back(part.image());
    }
  }
  return turn;
}

/// Adds the prompt's slots, without their places.
std::string ChatFormat::with_images(std::string_view text, Prompt& prompt) const {
  std::string written;
  size_t count = 0;
  while (markup_.write_image && text.find(markup_.placeholder) != std::string_view::npos) {
    const size_t before = text.find(markup_.placeholder);
    written += text.substr(0, before);
    text.remove_prefix(before + markup_.placeholder.size());
    if (++count <= prompt.images.size()) {
      const ImageText image = markup_.write_image(prompt.images[count - 1]);
      written += image.text;
      prompt.picture_sizes.emplace_back(image.size);
      for (const Cell cell : image.cells) {
        prompt.image_slots.push_back({0, cell, count - 1});
      }
    }
  }
  if (count != prompt.images.size()) {
    throw rd::bad_input(
        fmt::format(
            "the messages hold {} pictures, and the chat template writes {} of {}; it may show "
            "only those in the user's turns",
            prompt.images.size(),
            count,
            markup_.placeholder));
  }
  return written.append(text);
}

std::string ChatFormat::escaped(std::string_view text, bool is_reply) const {
  const auto is_spelt = [&](const auto& special) {
    // The next part of the message could complete a spelling that this one only starts.
    return (text.starts_with(special.first) || special.first.starts_with(text)) &&
           !(is_reply && is_content(special.second));
  };
  std::string marked;
  for (; !text.empty(); text.remove_prefix(1)) {
    if (text.front() == escape) {
      throw rd::bad_input("the text is not valid UTF-8");
    }
    marked += text.front();
    if (initials_.contains(text.front()) && std::ranges::any_of(tokenizer_->specials(), is_spelt)) {
      marked += escape;
    }
  }
  return marked;
}

Tokens ChatFormat::encode(std::string_view text) const {
  const auto may_start = [this](std::string_view rest) {
    return initials_.contains(rest.front()) && !rest.substr(1).starts_with(escape);
  };
  return encode_around(
      text, tokenizer_->specials(), may_start, [this](std::string_view plain, Tokens& tokens) {
        std::ranges::copy(
            tokenizer_->encode(unescaped(std::string(plain))), std::back_inserter(tokens));
      });
}

}  // namespace vlm
