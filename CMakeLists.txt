cmake_minimum_required(VERSION 3.22)
project(racktwin VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "NVIDIA's GB200 NVL72 rack as software")

option(RACKTWIN_TESTS "Build the tests and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(RACKTWIN_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(RACKTWIN_FUZZ "Build fuzz/ with libFuzzer, as scripts/fuzz does" OFF)

include(cmake/toolchain.cmake)
include(cmake/dependencies.cmake)

add_subdirectory(src/racktwin)
add_subdirectory(apps)
if(RACKTWIN_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
if(RACKTWIN_TESTS OR RACKTWIN_FUZZ)
  add_subdirectory(fuzz)
endif()
