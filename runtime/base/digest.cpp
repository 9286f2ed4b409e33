#include "base/digest.hpp"

#include <fmt/ranges.h>
#include <openssl/sha.h>
#include <sodium.h>

#include <fstream>
#include <system_error>

namespace redraft {

namespace {

class Hasher {
 public:
  Hasher() {
    if (sodium_init() < 0) {
      throw std::runtime_error("libsodium did not start");
    }
    crypto_generichash_init(&state_, nullptr, 0, size);
  }

  Hasher& add(const void* data, size_t count) {
    crypto_generichash_update(&state_, static_cast<const unsigned char*>(data), count);
    return *this;
  }

  std::string finish() {
    std::array<unsigned char, size> hash{};
    crypto_generichash_final(&state_, hash.data(), size);
    std::array<char, 2 * size + 1> hex{};
    return sodium_bin2hex(hex.data(), hex.size(), hash.data(), size);
  }

 private:
  static constexpr size_t size = 16;
  crypto_generichash_state state_{};
};

}  // namespace

std::string digest(std::string_view text) {
  return Hasher().add(text.data(), text.size()).finish();
}

std::string digest(std::span<const uint8_t> bytes) {
  return Hasher().add(bytes.data(), bytes.size()).finish();
}

std::string digest(const Image& image) {
  const std::array shape{image.width(), image.height(), image.channels()};
  const auto pixels = image.pixels();
  return Hasher().add(shape.data(), sizeof(shape)).add(pixels.data(), pixels.size()).finish();
}

std::string digest_file(const std::filesystem::path& file) {
  std::ifstream stream(file, std::ios::binary);
  Hasher hasher;
  std::vector<char> block(size_t{1} << 16);
  while (stream.read(block.data(), std::ssize(block)).gcount() > 0) {
    hasher.add(block.data(), stream.gcount());
  }
  if (stream.bad()) {
    throw std::system_error(errno, std::generic_category(), "cannot read " + file.string());
  }
  return hasher.finish();
}

std::string digest_picture_file(std::span<const uint8_t> bytes) {
  std::array<uint8_t, SHA256_DIGEST_LENGTH> hash{};
  if (SHA256(bytes.data(), bytes.size(), hash.data()) == nullptr) {
    throw std::runtime_error("OpenSSL gives no SHA-256");
  }
  return fmt::format("{:02x}", fmt::join(std::span(hash).first(hash.size() / 2), ""));
}

}  // namespace redraft
