#include "values/value.hpp"

namespace redraft {

std::string status_name(rd_status status) {
  constexpr std::array names{
      "ok",
      "bad_input",
      "unreadable",
      "cut_off",
      "refused",
      "timed_out",
      "try_again",
      "out_of_memory",
      "cancelled",
      "fatal"};
  return names.at(status);
}

}  // namespace redraft
