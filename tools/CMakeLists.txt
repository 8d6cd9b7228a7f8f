add_executable(despina-opt despina-opt.cpp)
target_link_libraries(despina-opt PRIVATE despina_frontend despina_passes despina_codegen despina_graph MLIRParser)
set_target_properties(despina-opt PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
despina_use_mlir(despina-opt)
