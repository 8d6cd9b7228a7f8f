# The extension module. It is built into the source package, which then runs in place.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -c "import pybind11; print(pybind11.get_include())"
  OUTPUT_VARIABLE pybind11_include OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
Python_add_library(despina_python MODULE WITH_SOABI ${sources})
set_target_properties(despina_python PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/despina)
target_compile_options(despina_python PRIVATE -O2) # Each launch runs through it.
target_precompile_headers(despina_python PRIVATE <python/native/Precompiled.h>)
target_include_directories(despina_python SYSTEM PRIVATE ${pybind11_include})
target_compile_definitions(despina_python PRIVATE DESPINA_VERSION="${PROJECT_VERSION}")
# The wheel has its own C++ library, so it must not share pybind11's tables with other modules.
target_compile_definitions(despina_python PRIVATE PYBIND11_STDLIB="_despina")
target_link_libraries(despina_python PRIVATE despina_graph despina_jit)
target_link_options(despina_python PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/native/Exports.map LINKER:--build-id)

# With a sysroot of an older glibc, the module loads wherever that one does. Only the link differs.
if(DESPINA_SYSROOT)
  target_sources(despina_python PRIVATE portable/OldGlibc.cpp)
  target_link_options(despina_python PRIVATE
    LINKER:--sysroot=${DESPINA_SYSROOT} -L${DESPINA_SYSROOT}/usr/lib64 -static-libstdc++ -pthread)
endif()

install(TARGETS despina_python DESTINATION despina COMPONENT python EXCLUDE_FROM_ALL)
