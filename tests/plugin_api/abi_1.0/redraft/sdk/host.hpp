// The host's services, as free functions. They work once any instance is being created.
#pragma once

#include <redraft/host.h>

#include <atomic>
#include <redraft/cxx/marshal.hpp>

namespace rd {

namespace detail {
inline std::atomic<const rd_host*> host_table{nullptr};
}

inline const rd_host& host() {
  return *detail::host_table;
}

inline void log(std::string_view message) {
  host().log(RD_LOG_INFO, to_c(message));
}

inline void warn(std::string_view message) {
  host().log(RD_LOG_WARNING, to_c(message));
}

inline void progress(std::string_view what, uint64_t done, uint64_t total) {
  host().progress(to_c(what), done, total);
}

inline void throw_if_cancelled() {
  if (host().cancelled()) {
    throw Error(RD_CANCELLED, "cancelled");
  }
}

/// An image whose pixels are yet to be written.
inline Image create_image(int width, int height, int channels = 3) {
  rd_image image{};
  image.struct_size = sizeof(image);
  checked([&](const rd_error* error) {
    return host().create_image(width, height, channels, &image, error);
  });
  return Image(image);
}

inline Image decode_image(std::span<const uint8_t> file) {
  rd_image image{};
  image.struct_size = sizeof(image);
  checked([&](const rd_error* error) {
    return host().decode_image({file.data(), file.size()}, &image, error);
  });
  return Image(image);
}

/// `format` is "png", "jpeg" or "webp".
inline Bytes encode_image(const Image& image, std::string_view format) {
  const Record encoded = receive([&](const rd_sink* sink, const rd_error* error) {
    return host().encode_image(&image.c(), to_c(format), sink, error);
  });
  return encoded["file"].bytes();
}

}  // namespace rd
