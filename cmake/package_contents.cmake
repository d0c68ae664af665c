# CPack reads this for each kind of package. The .deb names the libraries that it needs; the tarball holds them.
list(GET CPACK_INSTALL_CMAKE_PROJECTS 0 build)
set(CPACK_INSTALL_CMAKE_PROJECTS ${build} racktwin racktwin /)
if(CPACK_GENERATOR STREQUAL TGZ)
  list(APPEND CPACK_INSTALL_CMAKE_PROJECTS ${build} racktwin dependencies /)
endif()
