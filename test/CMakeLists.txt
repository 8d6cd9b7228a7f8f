find_package(GTest REQUIRED)
file(GLOB_RECURSE unit_tests CONFIGURE_DEPENDS unit/*.cpp)
add_executable(despina-unit-tests ${unit_tests})
target_link_libraries(despina-unit-tests PRIVATE despina_jit MLIRParser GTest::gtest_main)
set_target_properties(despina-unit-tests PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
despina_use_mlir(despina-unit-tests)

file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/tools.json @ONLY CONTENT
  "{\"llvm\": \"@LLVM_TOOLS_BINARY_DIR@\", \"ptxas\": \"@DESPINA_PTXAS@\",\n \"cuda_include\": \"@DESPINA_CUDA_INCLUDE@\"}\n")

# Tests put its folder in LD_LIBRARY_PATH.
add_library(despina_mock_driver SHARED mock/Driver.cpp)
target_link_libraries(despina_mock_driver PRIVATE despina_runtime)
target_link_options(despina_mock_driver PRIVATE LINKER:--exclude-libs=ALL)
set_target_properties(despina_mock_driver PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/mock)

add_subdirectory(sim)
if(DESPINA_FUZZ)
  add_subdirectory(fuzz)
endif()
