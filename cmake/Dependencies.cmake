# Finds LLVM, MLIR and NVIDIA's build-time files, and makes LLVM link statically.

find_package(MLIR CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
if(NOT MLIR_FOUND)
  despina_missing("MLIR 22")
endif()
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

# Nor may it need the compression library that LLVM's object writer calls.
find_library(DESPINA_ZSTD libzstd.a REQUIRED)
set_target_properties(zstd::libzstd_shared PROPERTIES IMPORTED_LOCATION ${DESPINA_ZSTD})

set(DESPINA_LLVM_BACKEND
  LLVMNVPTXCodeGen LLVMNVPTXDesc LLVMNVPTXInfo LLVMPasses LLVMLinker LLVMBitReader)

# NVIDIA's files come from a toolkit, or else from its packages in the Python environment.
set(DESPINA_CUDA_HINTS $ENV{CUDA_HOME} /usr/local/cuda CACHE STRING
  "Folders that hold include/cuda.h, nvvm/libdevice and bin/ptxas")
find_package(Python 3.10 COMPONENTS Interpreter)
if(Python_FOUND)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c "import sys; print(*(p + '/nvidia/cu13' for p in sys.path if p), sep=';')"
    OUTPUT_VARIABLE cuda_packages OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
set(cuda_folders ${DESPINA_CUDA_HINTS} ${cuda_packages})

function(despina_is_cuda_12 result folder)
  file(STRINGS ${folder}/cuda.h found REGEX cuTensorMapEncodeTiled LIMIT_COUNT 1)
  if(NOT found)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

find_file(DESPINA_LIBDEVICE libdevice.10.bc HINTS ${cuda_folders} PATH_SUFFIXES nvvm/libdevice)
find_path(DESPINA_CUDA_INCLUDE cuda.h HINTS ${cuda_folders} PATH_SUFFIXES include
  VALIDATOR despina_is_cuda_12)
find_program(DESPINA_PTXAS ptxas HINTS ${cuda_folders} PATH_SUFFIXES bin)
if(NOT DESPINA_LIBDEVICE OR NOT DESPINA_CUDA_INCLUDE)
  message(FATAL_ERROR "cuda.h and libdevice were not found. Install a CUDA toolkit of version 12 or "
    "later and set CUDA_HOME, or run `pip install -r setup/requirements-build.txt`.")
endif()
