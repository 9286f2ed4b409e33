file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
first_party_plugin(puzzles SOURCES ${sources} LIBRARIES fmt::fmt PkgConfig::vips)
compile_as_one_unit(puzzles)
target_include_directories(puzzles_plugin PRIVATE .)
