// What the runtime knows of the chat role's records.
#pragma once

#include "values/pixels.hpp"

namespace redraft {

/// `value` with every image in it composited onto `background`.
Value flatten_images(const Value& value, Colour background);

/// The text parts of a reply's content, joined.
std::string reply_text(const Record& reply);

}  // namespace redraft
