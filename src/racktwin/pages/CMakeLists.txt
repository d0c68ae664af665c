option(RACKTWIN_PAGES "Build the live page and the --html reports, which needs Node.js" ON)

set(web ${PROJECT_SOURCE_DIR}/web)
set(bundle ${CMAKE_CURRENT_BINARY_DIR}/bundle.cpp)
set(stamp ${CMAKE_CURRENT_BINARY_DIR}/bundle.stamp)
file(GLOB web_settings CONFIGURE_DEPENDS ${web}/*.json ${web}/*.html ${web}/vite.config.ts)
file(GLOB_RECURSE web_sources CONFIGURE_DEPENDS ${web}/src/*)

# A failure leaves no stamp, so the next build tries again: installing Node.js is all that it takes.
add_custom_command(OUTPUT ${stamp} BYPRODUCTS ${bundle}
  COMMAND ${CMAKE_COMMAND} -DWANTED=${RACKTWIN_PAGES} -DWEB=${web} -DOUTPUT=${bundle} -DSTAMP=${stamp}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/build_bundle.cmake
  DEPENDS build_bundle.cmake ${web_settings} ${web_sources}
  COMMENT "Building the pages" VERBATIM)
add_custom_target(racktwin_bundle DEPENDS ${stamp})

add_library(racktwin_pages STATIC pages.cpp ${bundle})
add_dependencies(racktwin_pages racktwin_bundle)
target_include_directories(racktwin_pages PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/../..)
target_link_libraries(racktwin_pages PRIVATE racktwin_flags)
set_source_files_properties(${bundle} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -Wno-overlength-strings)
