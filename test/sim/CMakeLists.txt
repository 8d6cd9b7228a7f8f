# The simulator's tests link no MLIR, so they are quick to build under sanitizers too.
add_library(despina_probes STATIC Probes.cpp)
target_link_libraries(despina_probes PUBLIC despina_runtime)

file(GLOB tests CONFIGURE_DEPENDS *Test.cpp)
add_executable(despina-sim-tests ${tests} Harness.cpp)
target_link_libraries(despina-sim-tests PRIVATE despina_probes GTest::gtest_main)
set_source_files_properties(HardwareTest.cpp PROPERTIES
  OBJECT_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/probes.txt)

add_executable(despina-record-probes Record.cpp)
target_link_libraries(despina-record-probes PRIVATE despina_probes)

set_target_properties(despina-sim-tests despina-record-probes PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
