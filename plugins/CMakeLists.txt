set(REDRAFT_PLUGINS ".*" CACHE STRING "A pattern for the plugins that are built with the program")

# first_party_plugin(<name> [SOURCES <file>... [LIBRARIES <target>...]])
#
# A plugin of this repository: its manifest is in manifests/, and the runtime finds it by default.
# Its Python files and its examples are copied, so one in Python needs only its name.
function(first_party_plugin name)
  set(manifest ${PROJECT_SOURCE_DIR}/manifests/${name}.toml)
  set(folder ${PROJECT_BINARY_DIR}/lib/redraft/plugins)
  copy_matching(${folder}/${name} *.py examples.toml examples/*)
  if(ARGN)
    redraft_add_plugin(${name} MANIFEST ${manifest} FOLDER ${folder} ${ARGN})
    compile_by_folder(${name}_plugin)
    if(name MATCHES "^(${REDRAFT_PLUGINS})$")
      add_dependencies(plugins ${name}_plugin)
    endif()
  else()
    configure_file(${manifest} ${folder}/${name}/plugin.toml COPYONLY)
  endif()
endfunction()

# first_party_planner(<plugin> SOURCES <file>... [LIBRARIES <target>...])
#
# Builds lib<plugin>_planner.so beside the plugin's own library.
function(first_party_planner name)
  redraft_add_plugin(${name}_planner ${ARGN})
  compile_by_folder(${name}_planner_plugin)
  get_target_property(folder ${name}_plugin LIBRARY_OUTPUT_DIRECTORY)
  set_target_properties(${name}_planner_plugin PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder})
  add_dependencies(${name}_plugin ${name}_planner_plugin)
endfunction()

# For a plugin whose folders would each compile the same headers and templates again.
function(compile_as_one_unit name)
  set_target_properties(${name}_plugin PROPERTIES UNITY_BUILD_MODE BATCH UNITY_BUILD_BATCH_SIZE 0)
endfunction()

add_custom_target(plugins)
add_every_subdirectory()
