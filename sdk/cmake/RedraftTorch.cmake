# Defines redraft::torch: LibTorch's CPU libraries, for the headers in redraft/sdk/torch/.
#
# find_package(Torch) would also look for CUDA, MKL and protobuf, which no plugin calls itself.
if(NOT TARGET redraft::torch)
  find_path(REDRAFT_TORCH_INCLUDE ATen/ATen.h REQUIRED)
  find_library(REDRAFT_TORCH_CPU torch_cpu REQUIRED)
  find_library(REDRAFT_TORCH_C10 c10 REQUIRED)
  find_package(nlohmann_json CONFIG REQUIRED)
  find_package(OpenMP REQUIRED COMPONENTS CXX)  # at::parallel_for is inline, and serial without it.

  add_library(redraft::torch INTERFACE IMPORTED)
  target_include_directories(redraft::torch INTERFACE ${REDRAFT_TORCH_INCLUDE})
  target_link_libraries(redraft::torch INTERFACE
    redraft::sdk ${REDRAFT_TORCH_CPU} ${REDRAFT_TORCH_C10}
    nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX)
endif()
