add_library(redraft_plugin_api INTERFACE)
add_library(redraft::plugin_api ALIAS redraft_plugin_api)
set_target_properties(redraft_plugin_api PROPERTIES EXPORT_NAME plugin_api)
target_include_directories(redraft_plugin_api INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/.> $<INSTALL_INTERFACE:include>)

install(TARGETS redraft_plugin_api EXPORT redraft)
install(DIRECTORY redraft DESTINATION include)
