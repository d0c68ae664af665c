# One static library per folder, from every source in it. USES names the folders whose headers it
# includes, PRIVATE the outside libraries that stay out of its headers. COLD code is optimised less.
function(racktwin_folder folder)
  cmake_parse_arguments(ARG "COLD" "" "USES;PRIVATE" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(TRANSFORM ARG_USES PREPEND racktwin_)
  
  add_library(racktwin_${folder} STATIC ${sources})
  target_include_directories(racktwin_${folder} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(racktwin_${folder} PUBLIC fmt::fmt ${ARG_USES}
                        PRIVATE racktwin_flags ${ARG_PRIVATE})
  if(ARG_COLD)
    target_compile_options(racktwin_${folder} PRIVATE -Og)
  endif()
endfunction()

set(json nlohmann_json::nlohmann_json)

racktwin_folder(core PRIVATE TBB::tbb PkgConfig::pcre2 PkgConfig::utf8proc)
racktwin_folder(io USES core PRIVATE ${json} racktwin_rapidjson tomlplusplus::tomlplusplus ZLIB::ZLIB)
racktwin_folder(numerics USES core PRIVATE hwy::hwy)

racktwin_folder(options USES io COLD)
add_subdirectory(pages)

racktwin_folder(hardware USES io numerics COLD)
racktwin_folder(model USES io numerics PRIVATE ${json})
racktwin_folder(engine USES io numerics COLD)
racktwin_folder(workload USES io PRIVATE racktwin_rapidjson)
target_link_libraries(racktwin_workload PUBLIC racktwin_boost)

racktwin_folder(fabric USES hardware)
racktwin_folder(sharding USES hardware model)
racktwin_folder(placement USES sharding)

racktwin_folder(cost USES placement fabric engine)
racktwin_folder(emulator USES placement fabric PRIVATE ${json} hwy::hwy PkgConfig::pcre2 PkgConfig::utf8proc)

racktwin_folder(serving USES cost workload)
# Loading as a pair two numbers that were just stored one by one stalls the processor.
foreach(folder cost serving)
  target_compile_options(racktwin_${folder} PRIVATE -fno-tree-slp-vectorize)
endforeach()
racktwin_folder(training USES cost)
racktwin_folder(jobs USES training COLD)

racktwin_folder(facility USES serving)
racktwin_folder(diagnostics USES fabric PRIVATE racktwin_rapidjson COLD)
racktwin_folder(reliability USES facility)

racktwin_folder(launch USES serving training PRIVATE yaml-cpp::yaml-cpp ${json} COLD)
racktwin_folder(planner USES training reliability)

racktwin_folder(live USES reliability)
racktwin_folder(fleet USES planner)

racktwin_folder(questions USES options planner launch emulator COLD)
racktwin_folder(commands USES questions fleet live jobs diagnostics PRIVATE ${json} COLD)
racktwin_folder(calibration USES commands PRIVATE Eigen3::Eigen ${json})
racktwin_folder(views USES calibration COLD)
target_link_libraries(racktwin_views PUBLIC ${json})
racktwin_folder(entry USES views pages COLD)

file(GLOB_RECURSE data_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/data/*.toml)
add_custom_command(
  OUTPUT builtin_files.cpp
  COMMAND ${CMAKE_COMMAND} -DDATA=${PROJECT_SOURCE_DIR}/data -DOUTPUT=builtin_files.cpp
          -P ${PROJECT_SOURCE_DIR}/cmake/embed_data.cmake
  DEPENDS ${data_files} ${PROJECT_SOURCE_DIR}/cmake/embed_data.cmake)
target_sources(racktwin_io PRIVATE builtin_files.cpp)
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/builtin_files.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# Highway includes each of these again for every instruction set.
set_source_files_properties(numerics/element.cpp emulator/matmul.cpp emulator/row_math.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
