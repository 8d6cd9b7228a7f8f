cmake_minimum_required(VERSION 3.25)
include(cmake/Toolchain.cmake)
project(Despina VERSION 0.1.0 LANGUAGES C CXX)

option(DESPINA_PYTHON "Build the Python extension module" ON)
option(DESPINA_SANITIZE "Build with ASan and UBSan" OFF)
option(DESPINA_FUZZ "Build the parsers' libFuzzer targets, with the sanitizers" OFF)
option(DESPINA_TESTS "Build despina-opt and the C++ tests" ON)
set(DESPINA_SYSROOT "" CACHE PATH "An older glibc to link the Python extension module against")

include(cmake/Dependencies.cmake)
include(cmake/Libraries.cmake)

despina_library(target NO_MLIR LINK LLVMSupport)
add_subdirectory(ir)
despina_library(analysis LINK despina_ir MLIRAnalysis MLIRTransformUtils)

file(GLOB prelude CONFIGURE_DEPENDS frontend/prelude/*.py)
despina_library(frontend EMBED ${prelude} LINK despina_ir)
despina_library(passes LINK despina_analysis MLIRPass MLIRTransforms MLIRSCFTransforms MLIRSCFUtils)
despina_tablegen(passes/Passes.td passes/Passes.h.inc -gen-pass-decls -name Tile)
despina_library(codegen EMBED ${DESPINA_LIBDEVICE} LINK despina_analysis ${DESPINA_LLVM_BACKEND})
despina_library(runtime NO_MLIR LINK despina_target ${CMAKE_DL_LIBS})
despina_library(jit LINK despina_frontend despina_passes despina_codegen despina_runtime)
# Each launch runs through these.
set_source_files_properties(jit/CompiledKernel.cpp jit/Kernel.cpp jit/Specialize.cpp
  PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
add_subdirectory(graph)

include(cmake/Package.cmake)

if(DESPINA_PYTHON)
  add_subdirectory(python)
endif()
if(DESPINA_TESTS)
  add_subdirectory(tools)
  add_subdirectory(test)
endif()
