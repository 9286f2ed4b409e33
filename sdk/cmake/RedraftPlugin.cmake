# redraft_add_plugin(<name> SOURCES <file>... [LIBRARIES <target>...]
#                    [FOLDER <folder> [MANIFEST <file>]])
#
# Builds the target <name>_plugin as lib<name>.so, beside the plugin.toml of the current source
# folder. With FOLDER, it goes into <folder>/<name>/ instead, with a copy of the manifest.
function(redraft_add_plugin name)
  cmake_parse_arguments(ARG "" "MANIFEST;FOLDER" "SOURCES;LIBRARIES" ${ARGN})
  set(target ${name}_plugin)
  set(exports ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map)

  set(destination ${CMAKE_CURRENT_SOURCE_DIR})
  if(ARG_FOLDER)
    set(destination ${ARG_FOLDER}/${name})
    if(NOT ARG_MANIFEST)
      set(ARG_MANIFEST plugin.toml)
    endif()
    configure_file(${ARG_MANIFEST} ${destination}/plugin.toml COPYONLY)
  endif()

  add_library(${target} MODULE ${ARG_SOURCES})
  target_link_libraries(${target} PRIVATE redraft::sdk ${ARG_LIBRARIES})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name}
    LIBRARY_OUTPUT_DIRECTORY $<1:${destination}>  # An expression gets no per-configuration folder.
    C_VISIBILITY_PRESET hidden
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON)
  # The version script stops statics from merging across plugins.
  target_link_options(${target} PRIVATE
    LINKER:--version-script=${exports} LINKER:-z,nodelete LINKER:--no-undefined)
endfunction()
