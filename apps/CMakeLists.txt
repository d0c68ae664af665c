# racktwin-fit-NAME refits one family of coefficients in data/ from measurements.
file(GLOB fitters CONFIGURE_DEPENDS fit/*.cpp)
foreach(source IN LISTS fitters)
  get_filename_component(name ${source} NAME_WE)
  add_executable(racktwin-fit-${name} ${source})
  target_link_libraries(racktwin-fit-${name} PRIVATE racktwin_calibration racktwin_options)
endforeach()
