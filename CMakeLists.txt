cmake_minimum_required(VERSION 3.25)
project(redraft VERSION 0.1.0 LANGUAGES C CXX)

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  message(FATAL_ERROR "redraft needs g++ 13 or later: ${CMAKE_CXX_COMPILER_VERSION} compiles its "
    "coroutines into a program that crashes. Set CXX to a later one.")
endif()

option(REDRAFT_CUDA "Build the CUDA module, and use a CUDA build of LibTorch" OFF)
option(REDRAFT_MINIMAL "Leave out Parquet, video, MPI and NCCL, whose libraries are too large to carry" OFF)
option(BUILD_TESTING "Build the tests" ON)

set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
list(APPEND CMAKE_BUILD_RPATH $ORIGIN/../lib/redraft $ORIGIN)  # Where the CUDA module is.
set(warnings -Wall -Wextra -Wpedantic -Wno-missing-field-initializers
  -Wno-maybe-uninitialized)  # gcc 14 gets it wrong for every std::variant.
if(BUILD_TESTING AND NOT REDRAFT_MINIMAL)  # Those are built with others' compilers and flags.
  list(APPEND warnings -Werror)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${warnings}>")

if(REDRAFT_CUDA)
  set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
  enable_language(CUDA)
  find_package(CUDAToolkit REQUIRED)
endif()

find_package(Boost 1.85 CONFIG REQUIRED COMPONENTS program_options)
find_package(CURL REQUIRED)
find_package(dlpack CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(inja CONFIG REQUIRED)
find_package(LibArchive REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(simdutf CONFIG REQUIRED)
find_package(SQLiteCpp CONFIG REQUIRED)
find_package(Threads REQUIRED)
find_package(tomlplusplus CONFIG REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(crypto REQUIRED IMPORTED_TARGET libcrypto)
pkg_check_modules(deflate REQUIRED IMPORTED_TARGET libdeflate)
pkg_check_modules(jpeg REQUIRED IMPORTED_TARGET libjpeg)
pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(sodium REQUIRED IMPORTED_TARGET libsodium)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
pkg_check_modules(vips REQUIRED IMPORTED_TARGET vips-cpp)

include(cmake/CompileByFolder.cmake)

function(add_every_subdirectory)
  file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
  foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH folder)
    add_subdirectory(${folder})
  endforeach()
endfunction()

# Copies the files under the current folder that match any of the patterns, keeping their paths.
function(copy_matching destination)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${ARGN})
  foreach(file IN LISTS files)
    configure_file(${file} ${destination}/${file} COPYONLY)
  endforeach()
endfunction()

add_subdirectory(plugin_api)
add_subdirectory(sdk)
add_subdirectory(plugins)
add_subdirectory(runtime)

# The build folder is laid out as a prefix, so these are plain copies. They keep their run paths,
# by which they find the libraries that they were built with, until tools/libraries.py or
# conda's tools change those.
install(PROGRAMS $<TARGET_FILE:redraft> DESTINATION bin)
install(DIRECTORY ${PROJECT_BINARY_DIR}/lib/redraft DESTINATION lib
  USE_SOURCE_PERMISSIONS PATTERN __pycache__ EXCLUDE)
install(DIRECTORY configs DESTINATION share/redraft)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/redraft)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/configs ${PROJECT_BINARY_DIR}/share/redraft/configs SYMBOLIC)

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
