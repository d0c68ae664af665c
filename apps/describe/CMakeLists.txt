add_executable(racktwin-describe completion.cpp json.cpp main.cpp)
target_link_libraries(racktwin-describe PRIVATE racktwin_cli racktwin_options nlohmann_json::nlohmann_json)
# It runs for a few milliseconds, once a build.
target_compile_options(racktwin-describe PRIVATE -O0)

# Laid out as under share/, where each shell looks.
set(shells bash zsh fish)
set(files bash-completion/completions/racktwin zsh/site-functions/_racktwin fish/vendor_completions.d/racktwin.fish)
list(TRANSFORM files PREPEND ${PROJECT_BINARY_DIR}/share/)
foreach(shell file IN ZIP_LISTS shells files)
  get_filename_component(folder ${file} DIRECTORY)
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(OUTPUT ${file} COMMAND racktwin-describe ${shell} ${file} DEPENDS racktwin-describe VERBATIM)
endforeach()
add_custom_target(racktwin_completion ALL DEPENDS ${files})
