add_executable(racktwin-describe completion.cpp json.cpp markdown.cpp main.cpp)
target_link_libraries(racktwin-describe PRIVATE racktwin_program racktwin_flags nlohmann_json::nlohmann_json)
# It runs for a few milliseconds, once a build.
target_compile_options(racktwin-describe PRIVATE -O0)

# Laid out as under share/, where each shell looks.
set(formats bash zsh fish markdown)
set(files bash-completion/completions/racktwin zsh/site-functions/_racktwin fish/vendor_completions.d/racktwin.fish
          doc/racktwin/options.md)
list(TRANSFORM files PREPEND ${PROJECT_BINARY_DIR}/share/)
foreach(format file IN ZIP_LISTS formats files)
  get_filename_component(folder ${file} DIRECTORY)
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(OUTPUT ${file} COMMAND racktwin-describe ${format} ${file} DEPENDS racktwin-describe VERBATIM)
endforeach()
add_custom_target(racktwin_completion ALL DEPENDS ${files})
