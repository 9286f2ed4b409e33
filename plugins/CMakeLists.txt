# A plugin of this repository: its manifest is in manifests/, and the runtime finds it by default.
function(first_party_plugin name)
  redraft_add_plugin(${name}
    MANIFEST ${PROJECT_SOURCE_DIR}/manifests/${name}.toml
    FOLDER ${PROJECT_BINARY_DIR}/lib/redraft/plugins
    ${ARGN})
  add_dependencies(plugins ${name}_plugin)
endfunction()

add_custom_target(plugins)
add_every_subdirectory()
