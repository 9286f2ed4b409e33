redraft_test(vlm
  SOURCES parking_test.cpp sampling_test.cpp training_test.cpp
  PLUGINS vlm
  LIBRARIES dlpack::dlpack)

include(${PROJECT_SOURCE_DIR}/sdk/cmake/RedraftTorch.cmake)
set(parts model/attention model/fused model/kv_cache model/layers model/matrix model/varlen_attention
  sampling/draw)
list(TRANSFORM parts REPLACE .+ ${PROJECT_SOURCE_DIR}/plugins/vlm/\\0.cpp)
redraft_test(kernels
  SOURCES kernels/attention_test.cpp kernels/draw_test.cpp kernels/layers_test.cpp ${parts}
  LIBRARIES redraft::torch vlm_kernels)
