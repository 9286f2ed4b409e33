# redraft_add_plugin(<name> MANIFEST <file> FOLDER <folder> SOURCES <file>... [LIBRARIES <target>...])
#
# Builds the target <name>_plugin into <folder>/<name>/, as lib<name>.so beside plugin.toml.
function(redraft_add_plugin name)
  cmake_parse_arguments(ARG "" "MANIFEST;FOLDER" "SOURCES;LIBRARIES" ${ARGN})
  set(target ${name}_plugin)
  set(exports ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map)

  add_library(${target} MODULE ${ARG_SOURCES})
  target_link_libraries(${target} PRIVATE redraft::sdk ${ARG_LIBRARIES})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name}
    LIBRARY_OUTPUT_DIRECTORY ${ARG_FOLDER}/${name}
    C_VISIBILITY_PRESET hidden
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON)
  # The version script stops statics from merging across plugins.
  target_link_options(${target} PRIVATE
    LINKER:--version-script=${exports} LINKER:-z,nodelete LINKER:--no-undefined)
  configure_file(${ARG_MANIFEST} ${ARG_FOLDER}/${name}/plugin.toml COPYONLY)
endfunction()
