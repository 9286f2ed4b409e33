include(${PROJECT_SOURCE_DIR}/sdk/cmake/RedraftTorch.cmake)
redraft_test(allocator SOURCES allocator_test.cpp attention_test.cpp LIBRARIES redraft::torch)

if(REDRAFT_CUDA)
  add_library(bridge_check MODULE EXCLUDE_FROM_ALL bridge_check.cpp)
  target_link_libraries(bridge_check PRIVATE redraft::torch)
  target_link_options(bridge_check PRIVATE LINKER:--no-undefined)
  return()
endif()

# A program that has this folder in its LD_LIBRARY_PATH sees two GPUs.
set(fake_folder ${PROJECT_BINARY_DIR}/fake_cuda)
add_library(fake_cuda MODULE fake_attention.cpp fake_cuda.cpp)
compile_by_folder(fake_cuda)
target_include_directories(fake_cuda PRIVATE .. ${PROJECT_SOURCE_DIR}/runtime)
target_link_libraries(fake_cuda PRIVATE redraft::torch)
target_compile_options(fake_cuda PRIVATE -O0 -Wno-pedantic)  # LibTorch registers by __COUNTER__.
set_target_properties(fake_cuda PROPERTIES
  OUTPUT_NAME redraft_cuda LIBRARY_OUTPUT_DIRECTORY ${fake_folder})
target_link_options(redraft_runtime INTERFACE  # It takes its tensors from the program's ledgers.
  LINKER:--export-dynamic-symbol=_ZN7redraft10host_tableEv)

add_test(NAME allocator_on_fake_gpu COMMAND test_allocator)
add_test(NAME fake_gpu COMMAND Python::Interpreter -B -m pytest ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(allocator_on_fake_gpu fake_gpu PROPERTIES ENVIRONMENT
  "REDRAFT_TEST_DEVICE=cuda:1;LD_LIBRARY_PATH=${fake_folder};REDRAFT_BUILD=${PROJECT_BINARY_DIR};PARITY_DRIVER=${PROJECT_BINARY_DIR}/bin/parity_driver")
add_test(NAME gpu_benchmarks
  COMMAND Python::Interpreter -B -m pytest ${PROJECT_SOURCE_DIR}/tests/bench/gpu)
set_tests_properties(gpu_benchmarks PROPERTIES ENVIRONMENT REDRAFT_BUILD=${PROJECT_BINARY_DIR})
