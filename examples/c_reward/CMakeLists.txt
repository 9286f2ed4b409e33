cmake_minimum_required(VERSION 3.25)
set(CMAKE_BUILD_TYPE Release CACHE STRING "Debug or Release")
project(brevity LANGUAGES C)

# Found by a redraft on the PATH, or by -Dredraft_ROOT=PREFIX.
find_package(redraft REQUIRED)

redraft_add_plugin(brevity SOURCES brevity.c)
