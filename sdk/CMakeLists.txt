add_library(redraft_sdk INTERFACE)
add_library(redraft::sdk ALIAS redraft_sdk)
set_target_properties(redraft_sdk PROPERTIES EXPORT_NAME sdk)
target_include_directories(redraft_sdk INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(redraft_sdk INTERFACE redraft::plugin_api)
target_compile_features(redraft_sdk INTERFACE c_std_11 cxx_std_20)

add_library(redraft_template STATIC include/redraft/sdk/template.cpp)
set_target_properties(redraft_template PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_link_libraries(redraft_template PRIVATE redraft::sdk nlohmann_json::nlohmann_json pantor::inja)

include(cmake/RedraftPlugin.cmake)

copy_matching(${PROJECT_BINARY_DIR}/lib/redraft templates/*)

# find_package(redraft) works on the build folder as it does on an installed prefix.
include(CMakePackageConfigHelpers)
set(package lib/cmake/redraft)
set(built ${PROJECT_BINARY_DIR}/${package})
file(GLOB modules CONFIGURE_DEPENDS cmake/*.cmake cmake/exports.map)
file(MAKE_DIRECTORY ${built})
foreach(module IN LISTS modules)
  configure_file(${module} ${built}/ COPYONLY)
endforeach()
configure_file(cmake/redraftConfig.cmake.in ${built}/redraftConfig.cmake @ONLY)
write_basic_package_version_file(${built}/redraftConfigVersion.cmake
  COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
export(TARGETS redraft_plugin_api redraft_sdk NAMESPACE redraft:: FILE ${built}/redraftTargets.cmake)

install(TARGETS redraft_sdk EXPORT redraft)
install(EXPORT redraft NAMESPACE redraft:: FILE redraftTargets.cmake DESTINATION ${package})
install(FILES ${modules} ${built}/redraftConfig.cmake ${built}/redraftConfigVersion.cmake
  DESTINATION ${package})
install(DIRECTORY include/redraft DESTINATION include)
