// JSON objects in a model's reply.
#pragma once

#include <redraft/cxx/value.hpp>

namespace prompted {

/// The objects that have the field `key`, with their fields' names in lower case. Prose, code
/// fences and think blocks are passed over. Throws RD_UNREADABLE when such an object is broken,
/// since it may be the one that the model meant.
std::vector<rd::Record> find_objects(std::string_view reply, const std::string& key);

std::string json_text(const rd::Record& record);

std::string lower_case(std::string_view text);

}  // namespace prompted
