include(GoogleTest)

file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${support})
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test_support PUBLIC racktwin_io racktwin_flags GTest::gtest_main
                      nlohmann_json::nlohmann_json)
set_source_files_properties(support/support.cpp PROPERTIES
  COMPILE_DEFINITIONS RACKTWIN_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# tests/FOLDER/*.cpp become FOLDER_test, which links src/racktwin/FOLDER.
file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
foreach(folder IN LISTS folders)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*_test.cpp)
  if(NOT sources)
    continue()
  endif()
  add_executable(${folder}_test ${sources})
  # Test bodies are not hot, and optimising GoogleTest's macros triples the build time.
  target_compile_options(${folder}_test PRIVATE -O0)
  target_link_libraries(${folder}_test PRIVATE test_support $<TARGET_NAME_IF_EXISTS:racktwin_${folder}>)
  gtest_discover_tests(${folder}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
endforeach()

# These run the command itself.
add_dependencies(cli_test racktwin)
add_dependencies(launch_test racktwin)
target_link_libraries(launch_test PRIVATE racktwin_commands yaml-cpp::yaml-cpp)

# What tests/oracles drives from Python.
add_executable(oracle_probe EXCLUDE_FROM_ALL oracles/probe.cpp)
target_link_libraries(oracle_probe PRIVATE racktwin_emulator racktwin_flags)

target_link_libraries(compatibility_test PRIVATE racktwin_library)

# The emulator's traffic is held against what cost charges.
target_link_libraries(emulator_test PRIVATE racktwin_cost)

add_executable(pooled_matmul ${PROJECT_SOURCE_DIR}/examples/pooled_matmul.cpp)
target_link_libraries(pooled_matmul PRIVATE racktwin_library racktwin_flags)
add_test(NAME Examples.PooledMatmul COMMAND pooled_matmul)

# tests/package builds this again, against the installed library.
add_executable(estimate_example ${PROJECT_SOURCE_DIR}/examples/cmake/estimate.cpp)
target_link_libraries(estimate_example PRIVATE racktwin_library racktwin_flags)
add_test(NAME Examples.Estimate COMMAND estimate_example)

# Seating's users are held against each other, and collectives run on its places.
target_link_libraries(placement_test PRIVATE racktwin_launch)
target_link_libraries(fabric_test PRIVATE racktwin_placement)

# These also read results as JSON.
target_link_libraries(commands_test PRIVATE racktwin_views)
target_link_libraries(fleet_test PRIVATE racktwin_views)

# Fitted workloads are held against their traces through the commands.
target_link_libraries(fitting_test PRIVATE racktwin_commands)
