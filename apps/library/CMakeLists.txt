# libracktwin: what include/racktwin declares. The installed command and the Python module both load it.
add_library(racktwin_library SHARED ask.cpp pooled_memory.cpp quantize.cpp)
add_library(racktwin::racktwin ALIAS racktwin_library)
target_include_directories(racktwin_library PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(racktwin_library INTERFACE cxx_std_20)
target_link_libraries(racktwin_library PRIVATE racktwin_program racktwin_flags)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(racktwin_library PRIVATE LINKER:--version-script=${exports})
set_target_properties(racktwin_library PROPERTIES OUTPUT_NAME racktwin EXPORT_NAME racktwin LINK_DEPENDS ${exports})
