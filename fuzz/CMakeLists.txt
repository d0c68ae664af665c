# NAME_fuzz.cpp becomes NAME_fuzz. In the ordinary build it is a test that replays seeds/NAME; with
# RACKTWIN_FUZZ it is a libFuzzer program, which scripts/fuzz builds and runs.
file(GLOB targets CONFIGURE_DEPENDS *_fuzz.cpp)

add_library(fuzz_harness STATIC harness.cpp)
target_link_libraries(fuzz_harness PUBLIC racktwin_server racktwin_flags)
if(RACKTWIN_FUZZ)
  add_link_options(-fsanitize=fuzzer)
else()
  target_sources(fuzz_harness PRIVATE replay.cpp)
  target_compile_options(fuzz_harness PUBLIC -O0)
endif()

foreach(source IN LISTS targets)
  get_filename_component(target ${source} NAME_WE)
  add_executable(${target} ${source})
  target_link_libraries(${target} PRIVATE fuzz_harness)
  string(REPLACE _fuzz "" name ${target})
  file(GLOB seeds CONFIGURE_DEPENDS seeds/${name}/*)
  add_test(NAME FuzzSeeds.${name} COMMAND ${target} ${seeds})
endforeach()
