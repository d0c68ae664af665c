file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(racktwin_server STATIC ${sources})
target_include_directories(racktwin_server PUBLIC ${PROJECT_SOURCE_DIR}/apps)
target_link_libraries(racktwin_server PUBLIC racktwin_entry
                      PRIVATE racktwin_flags racktwin_boost racktwin_rapidjson racktwin_stb nlohmann_json::nlohmann_json Threads::Threads)
# The library that this file compiles raises warnings of its own.
set_source_files_properties(image_header.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -w)
