add_library(redraft_plugin_api INTERFACE)
add_library(redraft::plugin_api ALIAS redraft_plugin_api)
target_include_directories(redraft_plugin_api INTERFACE .)
