# cmake --install, find_package(racktwin), and CPack's .deb and tarball. python/CMakeLists.txt lays out the wheel.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

add_executable(racktwin_installed apps/main.cpp)
target_include_directories(racktwin_installed PRIVATE apps)
target_link_libraries(racktwin_installed PRIVATE racktwin_library racktwin_flags)
file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(racktwin_installed PROPERTIES OUTPUT_NAME racktwin INSTALL_RPATH "$ORIGIN/${to_libraries}"
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/apps/library)

# The public structs may grow in any minor release, so programs are built again for each.
set_target_properties(racktwin_library PROPERTIES VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
                      INSTALL_RPATH "$ORIGIN/racktwin;$ORIGIN")

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/racktwin)
write_basic_package_version_file(racktwin-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS racktwin_installed COMPONENT racktwin)
install(TARGETS racktwin_library EXPORT racktwin COMPONENT racktwin INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT racktwin NAMESPACE racktwin:: FILE racktwin-config.cmake DESTINATION ${package_folder} COMPONENT racktwin)
install(FILES ${PROJECT_BINARY_DIR}/racktwin-config-version.cmake DESTINATION ${package_folder} COMPONENT racktwin)
install(DIRECTORY include/ TYPE INCLUDE COMPONENT racktwin)
install(DIRECTORY ${PROJECT_BINARY_DIR}/share/ TYPE DATA COMPONENT racktwin)
install(FILES LICENSE README.md CHANGELOG.md TYPE DOC COMPONENT racktwin)
install(DIRECTORY docs examples TYPE DOC COMPONENT racktwin PATTERN __pycache__ EXCLUDE)
racktwin_bundle_dependencies(${CMAKE_INSTALL_LIBDIR}/racktwin COMPONENT dependencies EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR TGZ)
find_program(DPKG_SHLIBDEPS dpkg-shlibdeps)
if(DPKG_SHLIBDEPS)
  list(APPEND CPACK_GENERATOR DEB)
endif()
set(CPACK_PACKAGE_CONTACT "The racktwin project")
set(CPACK_PACKAGE_DESCRIPTION "Predicts how a model will serve and train on the rack, and what that draws and costs.")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_FILE_NAME racktwin-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_PROJECT_CONFIG_FILE ${PROJECT_SOURCE_DIR}/cmake/package_contents.cmake)
include(CPack)
