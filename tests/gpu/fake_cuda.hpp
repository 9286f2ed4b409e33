// What the parts of the fake CUDA module share.
#pragma once

#include <ATen/core/Tensor.h>

#include <string_view>

namespace redraft::testing {

/// A CPU tensor over the memory of a fake GPU's.
at::Tensor unmask(const at::Tensor& tensor);

/// One thing that was asked of a fake GPU.
struct Event {
  std::string_view name;
  std::vector<at::IntArrayRef> shapes;  ///< Of an operator's tensor arguments.
  bool synchronizes = false;            ///< On a real GPU, the host would wait for it.
  size_t bytes_to_host = 0;
  int64_t pairs = 0;         ///< Of a query and a key that it sees, summed over attention's heads.
  bool reads_cache = false;  ///< Attention was told where in a pool each sequence's keys lie.
};

/// Adds a line of JSON to the file that REDRAFT_FAKE_GPU_TRACE names, if it names one.
void trace(const Event& event);

}  // namespace redraft::testing
