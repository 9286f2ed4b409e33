// Needs libsodium.
#pragma once

#include <sodium/utils.h>

#include <redraft/cxx/value.hpp>

namespace rd::http {

enum class Alphabet {
  standard = sodium_base64_VARIANT_ORIGINAL,
  url_safe = sodium_base64_VARIANT_URLSAFE
};

inline std::string to_base64(const Bytes& bytes, Alphabet alphabet) {
  const int variant = static_cast<int>(alphabet);
  std::string text(sodium_base64_encoded_len(bytes.size(), variant), '\0');
  sodium_bin2base64(text.data(), text.size(), bytes.data(), bytes.size(), variant);
  text.pop_back();  // The terminator.
  return text;
}

/// Takes either alphabet, with or without padding and line breaks.
inline Bytes from_base64(std::string_view text) {
  const bool url_safe = text.find('-') != text.npos || text.find('_') != text.npos;
  const int variant = url_safe ? sodium_base64_VARIANT_URLSAFE_NO_PADDING
                               : sodium_base64_VARIANT_ORIGINAL_NO_PADDING;
  Bytes bytes(text.size() / 4 * 3 + 3);
  size_t size = 0;
  if (sodium_base642bin(
          bytes.data(), bytes.size(), text.data(), text.size(), "=\r\n", &size, nullptr, variant) !=
      0) {
    throw bad_input("a file is not in base64");
  }
  bytes.resize(size);
  return bytes;
}

}  // namespace rd::http
