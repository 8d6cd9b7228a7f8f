# libFuzzer targets for the two parsers. They leave out the compiler, and build in a few minutes.

file(GLOB syntax CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/frontend/syntax/*.cpp)
add_executable(despina-fuzz-source SourceFuzzer.cpp ${syntax} ${PROJECT_SOURCE_DIR}/frontend/Source.cpp)
target_link_libraries(despina-fuzz-source PRIVATE MLIRIR)

add_executable(despina-fuzz-ptx PtxFuzzer.cpp)
target_link_libraries(despina-fuzz-ptx PRIVATE despina_runtime)

foreach(target despina-fuzz-source despina-fuzz-ptx)
  target_link_options(${target} PRIVATE -fsanitize=fuzzer)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endforeach()
