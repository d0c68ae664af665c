# bench/FOLDER_bench.cpp and bench/FOLDER_topic_bench.cpp measure src/racktwin/FOLDER.
add_custom_target(benchmarks)
file(GLOB sources CONFIGURE_DEPENDS *_bench.cpp)
foreach(source IN LISTS sources)
  get_filename_component(name ${source} NAME_WE)
  string(REGEX REPLACE "_.*" "" folder ${name})
  add_executable(${name} EXCLUDE_FROM_ALL ${source})
  target_link_libraries(${name} PRIVATE racktwin_${folder} racktwin_flags benchmark::benchmark_main)
  add_dependencies(benchmarks ${name})
endforeach()
target_link_libraries(fabric_bench PRIVATE racktwin_placement)

add_executable(library_call_timer EXCLUDE_FROM_ALL library_call_timer.cpp)
target_link_libraries(library_call_timer PRIVATE racktwin_library racktwin_flags)
add_dependencies(benchmarks library_call_timer)

add_executable(tuned_plans EXCLUDE_FROM_ALL tuned_plans.cpp)
target_link_libraries(tuned_plans PRIVATE racktwin_calibration racktwin_flags)
add_dependencies(benchmarks tuned_plans)
