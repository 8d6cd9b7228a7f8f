# Picks the compiler, before `project`. Clang with a precompiled header and lld builds this tree
# about ten times as fast as the system's default tools.

function(despina_missing what)
  file(STRINGS ${CMAKE_SOURCE_DIR}/setup/system-packages.txt packages)
  list(JOIN packages " " packages)
  message(FATAL_ERROR "${what} was not found. On Debian, run:\n  sudo apt-get install ${packages}")
endfunction()

# CXX is not heeded, because pip sets it to the compiler that built Python.
find_program(CMAKE_CXX_COMPILER NAMES clang++-22)
find_program(CMAKE_C_COMPILER NAMES clang-22)
if(NOT CMAKE_CXX_COMPILER OR NOT CMAKE_C_COMPILER)
  despina_missing("Clang 22")
endif()

find_program(DESPINA_CCACHE ccache)
if(DESPINA_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER env
    CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
    CCACHE_DEPEND=1 ${DESPINA_CCACHE})
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
