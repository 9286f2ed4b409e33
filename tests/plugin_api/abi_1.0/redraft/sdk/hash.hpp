// For digests of weights. A plugin that includes this links libsodium.
#pragma once

#include <sodium.h>

#include <array>
#include <span>
#include <string>

namespace rd {

/// BLAKE2b of a sequence of parts. Where one part ends and the next starts counts too.
class Hash {
 public:
  Hash() { crypto_generichash_init(&state_, nullptr, 0, crypto_generichash_BYTES); }

  Hash& add(const void* data, uint64_t size) {
    crypto_generichash_update(&state_, reinterpret_cast<const uint8_t*>(&size), sizeof(size));
    crypto_generichash_update(&state_, static_cast<const uint8_t*>(data), size);
    return *this;
  }

  Hash& add(std::string_view text) { return add(text.data(), text.size()); }

  /// In hexadecimal. Nothing can be added after it.
  std::string finish() {
    std::array<uint8_t, crypto_generichash_BYTES> digest{};
    crypto_generichash_final(&state_, digest.data(), digest.size());
    std::array<char, 2 * digest.size() + 1> hex{};
    return sodium_bin2hex(hex.data(), hex.size(), digest.data(), digest.size());
  }

 private:
  crypto_generichash_state state_{};
};

}  // namespace rd
