redraft_test(vlm
  SOURCES sampling_test.cpp training_test.cpp
  PLUGINS vlm
  LIBRARIES dlpack::dlpack)
