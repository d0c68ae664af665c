file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(racktwin ${cli_sources})
target_include_directories(racktwin PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(racktwin PRIVATE racktwin_api racktwin_options CLI11::CLI11)
# Nothing here is hot, and CLI11 is slow to optimise.
target_compile_options(racktwin PRIVATE -Og)

# racktwin-fit-NAME refits one family of coefficients in data/ from measurements.
file(GLOB fitters CONFIGURE_DEPENDS fit/*.cpp)
foreach(source IN LISTS fitters)
  get_filename_component(name ${source} NAME_WE)
  add_executable(racktwin-fit-${name} ${source})
  target_link_libraries(racktwin-fit-${name} PRIVATE racktwin_calibration racktwin_options)
endforeach()
