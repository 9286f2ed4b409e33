#include <fmt/format.h>

#include <map>
#include <redraft/cxx/error.hpp>

#include "text/tokenizer.hpp"

namespace vlm {
namespace {

constexpr std::string_view whitespace = " \t\n\r\f\v";

class WordTokenizer final : public Tokenizer {
 public:
  WordTokenizer(std::vector<std::string> words, std::vector<std::string> specials)
      : words_(std::move(words)), specials_(std::move(specials)) {
    for (const std::string& word : words_) {
      if (word.empty() || word.find_first_of(whitespace) != std::string::npos) {
        throw rd::bad_input(fmt::format("{:?} in the vocabulary is not a single word", word));
      }
      if (!ids_.emplace(word, std::ssize(ids_)).second) {
        throw rd::bad_input(fmt::format("{:?} is in the vocabulary twice", word));
      }
    }
  }

  Tokens encode(std::string_view text) const override {
    Tokens tokens;
    size_t start = text.find_first_not_of(whitespace);
    while (start != std::string_view::npos) {
      const size_t end = text.find_first_of(whitespace, start);
      const std::string_view word = text.substr(start, end - start);
      const auto found = ids_.find(word);
      if (found == ids_.end()) {
        throw rd::bad_input(fmt::format("the word {:?} is not in config.vocabulary", word));
      }
      tokens.push_back(found->second);
      start = text.find_first_not_of(whitespace, end);
    }
    return tokens;
  }

  std::string decode(std::span<const Token> tokens) const override {
    std::string text;
    for (const Token token : tokens) {
      text += text.empty() ? "" : " ";
      text += words_.at(token);
    }
    return text;
  }

  std::string bytes(Token token) const override { return " " + words_.at(token); }

  bool is_text(Token token) const override { return token >= 0 && token < std::ssize(words_); }

  Token special(const std::string& name) const override {
    const auto found = std::ranges::find(specials_, name);
    if (found == specials_.end()) {
      throw rd::bad_input("the tokenizer lacks the special token " + name);
    }
    return std::ssize(words_) + (found - specials_.begin());
  }

  int64_t size() const override { return std::ssize(words_) + std::ssize(specials_); }

 private:
  std::vector<std::string> words_;
  std::vector<std::string> specials_;
  std::map<std::string, Token, std::less<>> ids_;
};

}  // namespace

std::unique_ptr<Tokenizer> make_word_tokenizer(
    std::vector<std::string> words, std::vector<std::string> specials) {
  return std::make_unique<WordTokenizer>(std::move(words), std::move(specials));
}

}  // namespace vlm
