# libdespina.so, and the CMake package that finds it: `find_package(Despina)` gives Despina::despina.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set_source_files_properties(jit/Despina.cpp PROPERTIES
  COMPILE_DEFINITIONS DESPINA_VERSION="${PROJECT_VERSION}")

# All of its code is in the static libraries. Naming one symbol brings in the file that has the API.
add_library(despina SHARED ${PROJECT_BINARY_DIR}/generated/Empty.cpp)
target_link_libraries(despina PRIVATE despina_jit)
target_link_options(despina PRIVATE LINKER:--undefined=_ZN7despina2v17versionEv LINKER:--build-id
  LINKER:--version-script=${PROJECT_SOURCE_DIR}/jit/Exports.map)
target_compile_features(despina INTERFACE cxx_std_17)
set_target_properties(despina PROPERTIES SOVERSION 1)

install(TARGETS despina EXPORT Despina INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES jit/Despina.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/despina)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Despina)
install(EXPORT Despina NAMESPACE Despina:: FILE DespinaConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(DespinaConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/DespinaConfigVersion.cmake DESTINATION ${package_folder})

# The example is built against the installed package. This puts it where clang-tidy sees it.
configure_file(jit/Despina.h include/despina/Despina.h COPYONLY)
target_include_directories(despina INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
add_executable(despina_example EXCLUDE_FROM_ALL examples/cpp/softmax.cpp)
target_link_libraries(despina_example PRIVATE despina)
