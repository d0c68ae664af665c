# NAME_fuzz.cpp becomes NAME_fuzz. In the ordinary build it is a test that replays seeds/NAME; with
# RACKTWIN_FUZZ it is a libFuzzer program, which scripts/fuzz builds and runs.
file(GLOB targets CONFIGURE_DEPENDS *_fuzz.cpp)

if(RACKTWIN_FUZZ)
  # Only the readers are instrumented, which spares two thirds of the compiling and keeps the fuzzer's
  # attention on them. The rest comes from the ordinary build.
  set(readers
      core/* io/* model/* hardware/* engine/* workload/* workload/trace/* options/* sharding/layout
      training/layout jobs/job fabric/* cost/kernel_fits facility/* reliability/failure_rates diagnostics/*
      calibration/benchmark_result questions/serving_rows questions/training_run serving/deployment serving/targets
      emulator/safetensors emulator/checkpoint emulator/checkpoint_layout emulator/conventions
      emulator/tokenizer* launch/reader launch/shell_* launch/options launch/checkpoint_name launch/engines/*)
  list(TRANSFORM readers REPLACE ".+" "${PROJECT_SOURCE_DIR}/src/racktwin/\\0.cpp")
  file(GLOB readers CONFIGURE_DEPENDS ${readers} ../apps/server/request*.cpp ../apps/server/message.cpp)
  file(GLOB ordinary CONFIGURE_DEPENDS ../build/src/racktwin/*.a ../build/apps/server/*.a)

  add_compile_options(-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize=vptr,function
                      -fno-sanitize-recover=all)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=fuzzer,address,undefined)
  add_library(fuzz_harness STATIC harness.cpp ${readers})
  target_include_directories(fuzz_harness PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/apps)
  target_link_libraries(fuzz_harness PUBLIC
    -Wl,--start-group ${CMAKE_CURRENT_BINARY_DIR}/libfuzz_harness.a ${ordinary} -Wl,--end-group
    racktwin_flags fmt::fmt tomlplusplus::tomlplusplus TBB::tbb ZLIB::ZLIB hwy::hwy PkgConfig::pcre2
    PkgConfig::utf8proc yaml-cpp::yaml-cpp racktwin_beast)
else()
  add_compile_options(-O0)
  add_library(fuzz_harness STATIC harness.cpp replay.cpp)
  target_link_libraries(fuzz_harness PUBLIC racktwin_server racktwin_flags)
endif()

foreach(source IN LISTS targets)
  get_filename_component(target ${source} NAME_WE)
  add_executable(${target} ${source})
  target_link_libraries(${target} PRIVATE fuzz_harness)
  string(REPLACE _fuzz "" name ${target})
  file(GLOB seeds CONFIGURE_DEPENDS seeds/${name}/*)
  add_test(NAME FuzzSeeds.${name} COMMAND ${target} ${seeds})
endforeach()
