#include "graph/chat.hpp"

#include "memory/host_memory.hpp"

namespace redraft {

Value flatten_images(const Value& value, Colour background) {
  const auto flatten_image = [&](const Value& leaf) -> Value {
    return leaf.kind() == RD_IMAGE ? flatten(leaf.image(), background, create_image) : leaf;
  };
  return map_leaves(value, flatten_image);
}

std::string reply_text(const Record& reply) {
  std::string text;
  if (reply["content"].kind() == RD_LIST) {
    for (const Value& part : reply["content"].list()) {
      text += part.kind() == RD_TEXT ? part.text() : "";
    }
  }
  return text;
}

}  // namespace redraft
