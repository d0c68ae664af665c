# A project of your own, against an installed racktwin:
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=/where/it/is && cmake --build build && build/estimate
cmake_minimum_required(VERSION 3.22)
project(estimate LANGUAGES CXX)

find_package(racktwin 0.1 REQUIRED)
add_executable(estimate estimate.cpp)
target_link_libraries(estimate PRIVATE racktwin::racktwin)
