# After `make install PREFIX=...` in Despina's folder:
#
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=... && cmake --build build && build/softmax

cmake_minimum_required(VERSION 3.20)
project(Softmax CXX)

find_package(Despina 0.1 REQUIRED)

add_executable(softmax softmax.cpp)
target_link_libraries(softmax PRIVATE Despina::despina)
