// Values to and from JSON. Needs nlohmann_json.
#pragma once

#include <redraft/cxx/json.hpp>
