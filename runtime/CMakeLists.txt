# Each folder uses only those before it; tests/end_to_end/test_layout.py holds them to that.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS
  base/*.cpp config/*.cpp memory/*.cpp catalog/*.cpp host/*.cpp store/*.cpp graph/*.cpp
  engine/*.cpp stages/*.cpp report/*.cpp sweep/*.cpp packaging/*.cpp conformance/*.cpp)
file(GLOB child_sources CONFIGURE_DEPENDS host/isolation/program/*.cpp)
list(REMOVE_ITEM sources ${child_sources})
list(FILTER sources EXCLUDE REGEX /host/ranks/modules/)

add_library(redraft_runtime STATIC ${sources})
compile_by_folder(redraft_runtime)
target_include_directories(redraft_runtime PUBLIC .)
# gcc takes a coroutine in a folder's unit for one in a header.
target_compile_options(redraft_runtime PUBLIC $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
target_link_libraries(redraft_runtime
  PUBLIC redraft::plugin_api fmt::fmt Threads::Threads
  PRIVATE Boost::headers CURL::libcurl dlpack::dlpack LibArchive::LibArchive nlohmann_json::nlohmann_json
          PkgConfig::crypto PkgConfig::deflate PkgConfig::jpeg PkgConfig::sodium PkgConfig::vips
          SQLiteCpp tomlplusplus::tomlplusplus ${CMAKE_DL_LIBS})

copy_matching(${PROJECT_BINARY_DIR}/lib/redraft report/page/* cli/schema.toml server/openapi.toml)

# What a child process runs: this program for a native plugin, and the package for one in Python.
add_executable(redraft-child ${child_sources})
target_link_libraries(redraft-child PRIVATE redraft_runtime)
set_target_properties(redraft-child PROPERTIES RUNTIME_OUTPUT_DIRECTORY
  ${PROJECT_BINARY_DIR}/lib/redraft)
add_subdirectory(../sdk/python python)

file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS cli/*.cpp server/*.cpp)
add_executable(redraft ${cli_sources})
compile_by_folder(redraft)
target_compile_definitions(redraft PRIVATE
  REDRAFT_VERSION="${PROJECT_VERSION}" CPPHTTPLIB_LISTEN_BACKLOG=1024)
# Not its CMake target, which adds TLS and compression.
find_path(REDRAFT_HTTPLIB_INCLUDE httplib.h REQUIRED)
target_include_directories(redraft SYSTEM PRIVATE ${REDRAFT_HTTPLIB_INCLUDE})
target_link_libraries(redraft PRIVATE redraft_runtime Boost::program_options simdutf::simdutf)
add_dependencies(redraft plugins redraft-child)

if(NOT REDRAFT_MINIMAL)
  add_subdirectory(host/ranks/modules)
endif()
if(REDRAFT_CUDA)
  add_subdirectory(memory/cuda)
  add_dependencies(redraft_runtime redraft_cuda)
endif()
