add_subdirectory(pages)
add_subdirectory(server)

# Every command, for the executable and for the libraries that embed it: see cli/invoke.hpp.
file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
list(FILTER cli_sources EXCLUDE REGEX "/main.cpp$")
add_library(racktwin_cli STATIC ${cli_sources})
target_include_directories(racktwin_cli PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(racktwin_cli PUBLIC racktwin_server racktwin_pages PRIVATE racktwin_options CLI11::CLI11)
# Nothing here is hot, and CLI11 is slow to optimise.
target_compile_options(racktwin_cli PRIVATE -Og)
set_target_properties(racktwin_cli PROPERTIES UNITY_BUILD OFF)

add_executable(racktwin cli/main.cpp)
target_link_libraries(racktwin PRIVATE racktwin_cli racktwin_options)

add_subdirectory(library)
add_subdirectory(describe)

# racktwin-fit-NAME refits one family of coefficients in data/ from measurements.
file(GLOB fitters CONFIGURE_DEPENDS fit/*.cpp)
foreach(source IN LISTS fitters)
  get_filename_component(name ${source} NAME_WE)
  add_executable(racktwin-fit-${name} ${source})
  target_link_libraries(racktwin-fit-${name} PRIVATE racktwin_calibration racktwin_options)
endforeach()
