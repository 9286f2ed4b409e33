#include "host/isolation/flat.hpp"
#include "target.hpp"

using namespace redraft::child;

/// A checkpoint's pending.bin, or a message between ranks.
void fuzz(std::string_view input) {
  const rd::Bytes bytes(input.begin(), input.end());
  flatten(unflatten(bytes));
}
