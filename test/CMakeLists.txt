find_package(GTest REQUIRED)
file(GLOB_RECURSE unit_tests CONFIGURE_DEPENDS unit/*.cpp)
add_executable(despina-unit-tests ${unit_tests})
target_link_libraries(despina-unit-tests PRIVATE despina_jit MLIRParser GTest::gtest_main)
set_target_properties(despina-unit-tests PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
despina_use_mlir(despina-unit-tests)

file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/tools.json @ONLY CONTENT
  "{\"llvm\": \"@LLVM_TOOLS_BINARY_DIR@\", \"ptxas\": \"@DESPINA_PTXAS@\"}\n")
