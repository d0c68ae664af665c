file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(racktwin_server STATIC ${sources})
target_include_directories(racktwin_server PUBLIC ${PROJECT_SOURCE_DIR}/apps)
target_link_libraries(racktwin_server PUBLIC racktwin_entry
                      PRIVATE racktwin_flags racktwin_boost racktwin_rapidjson nlohmann_json::nlohmann_json Threads::Threads)
