# Installs into `destination` the shared libraries that libracktwin loads and a bare system lacks. The
# remaining arguments go to install().
function(racktwin_bundle_dependencies destination)
  install(CODE "set(library \"$<TARGET_FILE:racktwin_library>\")\nset(destination \"${destination}\")" ${ARGN})
  install(CODE [[
    file(GET_RUNTIME_DEPENDENCIES LIBRARIES "${library}" RESOLVED_DEPENDENCIES_VAR needed
         PRE_EXCLUDE_REGEXES "^ld-" "^lib(c|m|dl|rt|pthread|z|gcc_s|stdc\\+\\+)\\.so")
    foreach(link IN LISTS needed)
      # A wheel holds no links, so each file takes the name that the loader asks for.
      get_filename_component(name "${link}" NAME)
      file(REAL_PATH "${link}" real)
      file(INSTALL "${real}" DESTINATION "${CMAKE_INSTALL_PREFIX}/${destination}" RENAME "${name}")

      # Their licences travel with them, where the distribution can say which those are.
      execute_process(COMMAND dpkg-query --search "${real}" OUTPUT_VARIABLE owner ERROR_QUIET)
      string(REGEX REPLACE ":.*" "" owner "${owner}")
      if(owner AND EXISTS "/usr/share/doc/${owner}/copyright")
        file(REAL_PATH "/usr/share/doc/${owner}/copyright" notice)
        file(INSTALL "${notice}" DESTINATION "${CMAKE_INSTALL_PREFIX}/${destination}/licenses" RENAME "${owner}.txt")
      endif()
    endforeach()
  ]] ${ARGN})
endfunction()
