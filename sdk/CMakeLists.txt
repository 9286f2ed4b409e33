add_library(redraft_sdk INTERFACE)
add_library(redraft::sdk ALIAS redraft_sdk)
target_include_directories(redraft_sdk INTERFACE include)
target_link_libraries(redraft_sdk INTERFACE redraft::plugin_api)

include(cmake/RedraftPlugin.cmake)
