# Finds LLVM, MLIR and NVIDIA's build-time files, and makes LLVM link statically.

find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
find_program(DESPINA_TBLGEN mlir-tblgen HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)

# MLIR's imported targets name the LLVM shared library. The wheel must not need it.
get_directory_property(imported IMPORTED_TARGETS)
foreach(target IN LISTS imported)
  get_target_property(needs ${target} INTERFACE_LINK_LIBRARIES)
  if(needs AND "LLVM" IN_LIST needs)
    list(TRANSFORM needs REPLACE "^LLVM$" "LLVMSupport")
    set_target_properties(${target} PROPERTIES INTERFACE_LINK_LIBRARIES "${needs}")
  endif()
endforeach()

set(DESPINA_LLVM_BACKEND
  LLVMNVPTXCodeGen LLVMNVPTXDesc LLVMNVPTXInfo LLVMPasses LLVMLinker LLVMBitReader)

set(DESPINA_CUDA_HINTS $ENV{CUDA_HOME} /usr/local/cuda CACHE STRING
  "Folders that hold include/cuda.h, nvvm/libdevice and bin/ptxas")
find_file(DESPINA_LIBDEVICE libdevice.10.bc
  HINTS ${DESPINA_CUDA_HINTS} PATH_SUFFIXES nvvm/libdevice REQUIRED)
find_path(DESPINA_CUDA_INCLUDE cuda.h HINTS ${DESPINA_CUDA_HINTS} PATH_SUFFIXES include REQUIRED)
find_program(DESPINA_PTXAS ptxas HINTS ${DESPINA_CUDA_HINTS} PATH_SUFFIXES bin)
