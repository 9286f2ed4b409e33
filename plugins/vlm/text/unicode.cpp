#include "text/unicode.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <utf8proc.h>

#include <array>
#include <redraft/cxx/error.hpp>

namespace vlm {
namespace {

const uint8_t* bytes_of(std::string_view text) {
  return reinterpret_cast<const uint8_t*>(text.data());
}

}  // namespace

std::string to_utf8(int code_point) {
  std::array<uint8_t, 4> bytes{};
  return {bytes.begin(), bytes.begin() + utf8proc_encode_char(code_point, bytes.data())};
}

std::string repair_utf8(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    int32_t code_point = 0;
    const auto size = utf8proc_iterate(bytes_of(bytes), std::ssize(bytes), &code_point);
    text += size > 0 ? bytes.substr(0, size) : "\uFFFD";
    bytes.remove_prefix(size > 0 ? size : 1);
  }
  return text;
}

std::string to_nfc(std::string_view text) {
  uint8_t* composed = nullptr;
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE);
  const auto size = utf8proc_map(bytes_of(text), std::ssize(text), &composed, options);
  const std::unique_ptr<uint8_t, void (*)(void*)> owner(composed, std::free);
  if (size < 0) {
    throw rd::bad_input(std::string("the text cannot be normalised: ") + utf8proc_errmsg(size));
  }
  return {composed, composed + size};
}

Splitter::Splitter(std::string_view pattern) {
  int error = 0;
  size_t offset = 0;
  code_.reset(
      pcre2_compile(
          bytes_of(pattern), pattern.size(), PCRE2_UTF | PCRE2_UCP, &error, &offset, nullptr),
      pcre2_code_free);
  if (!code_) {
    throw rd::bad_input("PCRE2 cannot compile the pattern " + std::string(pattern));
  }
}

void Splitter::split(std::string_view text, std::vector<std::string_view>& pieces) const {
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  size_t done = 0;
  while (done < text.size()) {
    const int status = pcre2_match(
        code_.get(),
        bytes_of(text),
        text.size(),
        done,
        PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY,
        match.get(),
        nullptr);
    if (status == PCRE2_ERROR_NOMATCH) {
      pieces.push_back(text.substr(done));
      return;
    }
    if (status < 0) {
      throw rd::bad_input("the text cannot be split: PCRE2 error " + std::to_string(status));
    }
    const size_t* bounds = pcre2_get_ovector_pointer(match.get());
    if (bounds[0] > done) {
      pieces.push_back(text.substr(done, bounds[0] - done));
    }
    pieces.push_back(text.substr(bounds[0], bounds[1] - bounds[0]));
    done = bounds[1];
  }
}

}  // namespace vlm
