# folders/ finds a data set's files, formats/ reads their rows, and table/ makes items of those.
file(GLOB sources CONFIGURE_DEPENDS folders/*.cpp formats/*.cpp table/*.cpp)
find_package(ZLIB REQUIRED)
pkg_check_modules(expat REQUIRED IMPORTED_TARGET expat)
set(libraries CURL::libcurl fmt::fmt LibArchive::LibArchive nlohmann_json::nlohmann_json
  PkgConfig::expat simdutf::simdutf ZLIB::ZLIB)

# The C library has iconv too, but where GNU libiconv is installed, its header is the one found.
find_library(iconv_library iconv)
if(iconv_library)
  list(APPEND libraries ${iconv_library})
endif()

if(REDRAFT_MINIMAL)
  list(FILTER sources EXCLUDE REGEX "/(arrow_module|card|hub_folder).cpp$")
  first_party_plugin(files SOURCES ${sources} minimal.cpp LIBRARIES ${libraries})
  target_include_directories(files_plugin PRIVATE .)
  return()
endif()

pkg_check_modules(parquet REQUIRED IMPORTED_TARGET parquet)
pkg_check_modules(yaml REQUIRED IMPORTED_TARGET yaml-0.1)

first_party_plugin(files
  SOURCES ${sources}
  LIBRARIES ${libraries} PkgConfig::sodium PkgConfig::yaml ${CMAKE_DL_LIBS})
compile_as_one_unit(files)
target_include_directories(files_plugin PRIVATE .)

# See formats/arrow_module.hpp.
add_library(files_arrow MODULE
  arrow/decompress.cpp
  arrow/ipc_rows.cpp
  arrow/module.cpp
  arrow/parquet_rows.cpp
  arrow/spilled_pages.cpp
  arrow/values.cpp
  formats/spill.cpp)
compile_by_folder(files_arrow)
target_include_directories(files_arrow PRIVATE .)
target_link_libraries(files_arrow PRIVATE
  redraft::plugin_api nlohmann_json::nlohmann_json PkgConfig::parquet)
target_link_options(files_arrow PRIVATE LINKER:--no-undefined)
set_target_properties(files_arrow PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/redraft/plugins/files/arrow
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON)
add_dependencies(files_plugin files_arrow)
