cmake_minimum_required(VERSION 3.25)
set(CMAKE_BUILD_TYPE Release CACHE STRING "Debug or Release")
project(stylist LANGUAGES CXX)

# Found by a redraft on the PATH, or by -Dredraft_ROOT=PREFIX.
find_package(redraft REQUIRED COMPONENTS torch)

redraft_add_plugin(stylist SOURCES stylist.cpp LIBRARIES redraft::torch)
