# The wheel: racktwin/ holds the library once, with what it needs; the module and the command both load it.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native STABLE_ABI NB_SUPPRESS_WARNINGS native.cpp without_gil.cpp)
target_include_directories(_native PRIVATE ${PROJECT_SOURCE_DIR}/apps)
target_link_libraries(_native PRIVATE racktwin_library racktwin_flags)
set_target_properties(_native PROPERTIES INSTALL_RPATH $ORIGIN)
set_target_properties(racktwin_library PROPERTIES INSTALL_RPATH $ORIGIN/libs)
install(TARGETS _native racktwin_library DESTINATION racktwin COMPONENT wheel)
racktwin_bundle_dependencies(racktwin/libs COMPONENT wheel)

add_executable(launcher launcher.cpp)
target_include_directories(launcher PRIVATE ${PROJECT_SOURCE_DIR}/apps)
target_link_libraries(launcher PRIVATE racktwin_flags ${CMAKE_DL_LIBS})
set_target_properties(launcher PROPERTIES OUTPUT_NAME racktwin RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
install(TARGETS launcher DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
install(DIRECTORY ${PROJECT_BINARY_DIR}/share DESTINATION ${SKBUILD_DATA_DIR} COMPONENT wheel)

add_custom_command(OUTPUT _commands.py
  COMMAND racktwin-describe json commands.json
  COMMAND Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/generate.py commands.json _commands.py
  DEPENDS racktwin-describe generate.py VERBATIM)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/_commands.py DESTINATION racktwin COMPONENT wheel)

add_custom_target(wheel_contents DEPENDS _commands.py _native launcher racktwin_completion)
