add_subdirectory(server)

# The command line and the server's commands, for the executable and for the libraries that embed it.
file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
add_library(racktwin_program STATIC program.cpp ${cli_sources})
target_include_directories(racktwin_program PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(racktwin_program PUBLIC racktwin_server PRIVATE racktwin_flags CLI11::CLI11)
# Nothing here is hot, and CLI11 is slow to optimise.
target_compile_options(racktwin_program PRIVATE -Og)

add_executable(racktwin main.cpp)
target_link_libraries(racktwin PRIVATE racktwin_program racktwin_flags)

add_subdirectory(library)
add_subdirectory(describe)

# racktwin-fit-NAME refits one family of coefficients in data/ from measurements.
file(GLOB fitters CONFIGURE_DEPENDS fit/*.cpp)
foreach(source IN LISTS fitters)
  get_filename_component(name ${source} NAME_WE)
  add_executable(racktwin-fit-${name} ${source})
  target_link_libraries(racktwin-fit-${name} PRIVATE racktwin_calibration racktwin_flags)
  # No test runs a fitter, so compiling one again under sanitizers shows nothing.
  set_target_properties(racktwin-fit-${name} PROPERTIES EXCLUDE_FROM_ALL ${RACKTWIN_SANITIZE})
endforeach()
