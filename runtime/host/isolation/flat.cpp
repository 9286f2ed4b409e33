#include "host/isolation/flat.hpp"

#include <cstring>

#include "base/packed.hpp"
#include "host/isolation/attachments.hpp"
#include "memory/manager.hpp"

namespace redraft::child {

namespace {

struct FlatSizes {
  uint64_t layout;
  uint64_t body;
  uint64_t attachments;
};

List read_with_room(const ReadAt& read_at, const List& descriptions) {
  try {
    return read_attachments(read_at, descriptions);
  } catch (const rd::Error& error) {
    if (error.status() != RD_OUT_OF_MEMORY || !manager_of(RD_DEVICE_CPU).park_all_but(nullptr)) {
      throw;
    }
    return read_attachments(read_at, descriptions);
  }
}

}  // namespace

Bytes flatten(const Value& value) {
  Bytes attachments;
  const WriteAt append = [&](size_t /*offset*/, size_t size) {
    attachments.resize(attachments.size() + size);
    return std::span(attachments).last(size);
  };
  const Packed body = pack(value);
  const std::string layout = pack(write_attachments(append, body.attachments)).json;
  const FlatSizes sizes{layout.size(), body.json.size(), attachments.size()};
  Bytes bytes(sizeof(sizes) + sizes.layout + sizes.body + sizes.attachments);
  std::memcpy(bytes.data(), &sizes, sizeof(sizes));
  auto next = std::ranges::copy(layout, bytes.begin() + sizeof(sizes)).out;
  next = std::ranges::copy(body.json, next).out;
  std::ranges::copy(attachments, next);
  return bytes;
}

Value unflatten(std::span<const uint8_t> bytes) {
  const auto take = [&](uint64_t size) {
    if (size > bytes.size()) {
      throw rd::Error(RD_FATAL, "it is cut off");
    }
    return std::exchange(bytes, bytes.subspan(size)).first(size);
  };
  const auto take_json = [&](uint64_t size) {
    const std::span<const uint8_t> text = take(size);
    return Packed{{text.begin(), text.end()}};
  };
  FlatSizes sizes{};
  std::memcpy(&sizes, take(sizeof(sizes)).data(), sizeof(sizes));
  const Packed layout = take_json(sizes.layout);
  Packed body = take_json(sizes.body);
  const std::span<const uint8_t> attachments = take(sizes.attachments);
  const ReadAt read_at = [&](size_t offset, size_t size) {
    const size_t start = offset - first_attachment;
    if (start > attachments.size() || size > attachments.size() - start) {
      throw rd::Error(RD_FATAL, "an attachment lies outside it");
    }
    return attachments.subspan(start, size);
  };
  body.attachments = read_with_room(read_at, unpack(layout).list());
  return unpack(body);
}

}  // namespace redraft::child
