# One static library per folder, from every source in it. USES names the folders whose headers it
# includes, PRIVATE the outside libraries that stay out of its headers.
function(racktwin_folder folder)
  cmake_parse_arguments(ARG "" "" "USES;PRIVATE" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(TRANSFORM ARG_USES PREPEND racktwin_)
  if(NOT sources)
    add_library(racktwin_${folder} INTERFACE)
    target_link_libraries(racktwin_${folder} INTERFACE ${ARG_USES})
    return()
  endif()
  add_library(racktwin_${folder} STATIC ${sources})
  target_include_directories(racktwin_${folder} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(racktwin_${folder} PUBLIC fmt::fmt ${ARG_USES}
                        PRIVATE racktwin_options ${ARG_PRIVATE})
endfunction()

set(json nlohmann_json::nlohmann_json)

racktwin_folder(core PRIVATE ${json} tomlplusplus::tomlplusplus TBB::tbb ZLIB::ZLIB PkgConfig::utf8proc)

racktwin_folder(numerics USES core PRIVATE hwy::hwy)

racktwin_folder(hardware USES numerics)

racktwin_folder(model USES numerics PRIVATE ${json})

racktwin_folder(engine USES numerics)

racktwin_folder(fabric USES hardware)

racktwin_folder(sharding USES hardware model)

racktwin_folder(cost USES sharding fabric engine)
# Loading as a pair two numbers that were just stored one by one stalls the processor.
target_compile_options(racktwin_cost PRIVATE -fno-tree-slp-vectorize)

racktwin_folder(emulator USES sharding fabric PRIVATE ${json} hwy::hwy PkgConfig::pcre2 PkgConfig::utf8proc)

racktwin_folder(serving USES cost PRIVATE ${json})

racktwin_folder(training USES cost)

racktwin_folder(facility USES serving)

racktwin_folder(reliability USES serving)

racktwin_folder(launch USES serving training PRIVATE yaml-cpp::yaml-cpp)

racktwin_folder(planner USES facility training reliability launch)

racktwin_folder(calibration USES facility training PRIVATE Eigen3::Eigen ${json})

racktwin_folder(api USES planner reliability calibration emulator PRIVATE ${json})

file(GLOB_RECURSE data_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/data/*.toml)
add_custom_command(
  OUTPUT builtin_files.cpp
  COMMAND ${CMAKE_COMMAND} -DDATA=${PROJECT_SOURCE_DIR}/data -DOUTPUT=builtin_files.cpp
          -P ${PROJECT_SOURCE_DIR}/cmake/embed_data.cmake
  DEPENDS ${data_files} ${PROJECT_SOURCE_DIR}/cmake/embed_data.cmake)
target_sources(racktwin_core PRIVATE builtin_files.cpp)
