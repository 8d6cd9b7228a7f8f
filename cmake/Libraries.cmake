# How each folder becomes a static library.

# -O1 throughout: the time goes into LLVM's own libraries. The simulator is the exception.
add_compile_options(-O1 -fPIC -Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers
  -Wno-c23-extensions -ffunction-sections -fdata-sections "SHELL:-Xclang -fno-pch-timestamp")
add_link_options(-fuse-ld=lld -Wl,--gc-sections,--as-needed)
if(DESPINA_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()
if(DESPINA_SANITIZE OR DESPINA_FUZZ)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize=vptr -fno-sanitize-recover=all)
  add_compile_options(${sanitizers} -gline-tables-only)
  add_link_options(${sanitizers})
else()
  add_compile_definitions(NDEBUG) # The sanitizers' build also checks every assertion and `cast<>`.
endif()
include_directories(${PROJECT_SOURCE_DIR})
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/generated ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})

add_custom_target(despina_ir_generated)
add_custom_target(despina_passes_generated)

# despina_tablegen(SOURCE OUTPUT FLAGS...): both paths are from the root.
function(despina_tablegen source output)
  set(file ${PROJECT_BINARY_DIR}/generated/${output})
  cmake_path(GET file PARENT_PATH folder)
  file(MAKE_DIRECTORY ${folder})
  list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
  add_custom_command(OUTPUT ${file}
    COMMAND ${DESPINA_TBLGEN} ${ARGN} -I${PROJECT_SOURCE_DIR} ${includes} --write-if-changed
            ${PROJECT_SOURCE_DIR}/${source} -o ${file} -d ${file}.d
    DEPENDS ${PROJECT_SOURCE_DIR}/${source} DEPFILE ${file}.d)
  string(MAKE_C_IDENTIFIER ${output} target)
  add_custom_target(${target} DEPENDS ${file})
  cmake_path(GET output PARENT_PATH owner)
  add_dependencies(despina_${owner}_generated ${target})
endfunction()

# Makes a target use the one precompiled header of MLIR and LLVM.
function(despina_use_mlir target)
  target_precompile_headers(${target} REUSE_FROM despina_precompiled)
  add_dependencies(${target} despina_ir_generated despina_passes_generated)
endfunction()

file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/Empty.cpp CONTENT "")
add_library(despina_precompiled OBJECT ${PROJECT_BINARY_DIR}/generated/Empty.cpp)
target_precompile_headers(despina_precompiled PRIVATE <cmake/Precompiled.h>)
add_dependencies(despina_precompiled despina_ir_generated)

# despina_library(FOLDER [NO_MLIR] [EMBED FILES...] [LINK LIBRARIES...]) builds despina_FOLDER from
# every source under the folder. The folder's Embedded.cpp takes in the EMBED files with `#embed`.
function(despina_library folder)
  cmake_parse_arguments(ARG "NO_MLIR" "" "EMBED;LINK" ${ARGN})
  set(target despina_${folder})
  set(root ${PROJECT_SOURCE_DIR}/${folder})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${root}/*.cpp)
  add_library(${target} STATIC ${sources} ${PROJECT_BINARY_DIR}/generated/Empty.cpp)
  target_link_libraries(${target} PUBLIC ${ARG_LINK})
  if(ARG_NO_MLIR)
    target_include_directories(${target} SYSTEM PUBLIC ${DESPINA_CUDA_INCLUDE})
    target_compile_options(${target} PRIVATE -O2 -ffp-contract=off)
  else()
    despina_use_mlir(${target})
  endif()
  if(ARG_EMBED)
    list(GET ARG_EMBED 0 first)
    cmake_path(GET first PARENT_PATH from)
    set_source_files_properties(${root}/Embedded.cpp PROPERTIES
      COMPILE_OPTIONS --embed-dir=${from} OBJECT_DEPENDS "${ARG_EMBED}" SKIP_PRECOMPILE_HEADERS ON)
  endif()
endfunction()
