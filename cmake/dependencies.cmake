include(FetchContent)

# An installed package wins; otherwise the pinned release is fetched and built with us.
macro(racktwin_need package repository tag)
  find_package(${package} QUIET)
  if(NOT ${package}_FOUND)
    message(STATUS "${package} is not installed: fetching ${repository} ${tag}")
    FetchContent_Declare(${package} GIT_REPOSITORY https://github.com/${repository}.git GIT_TAG ${tag})
    FetchContent_MakeAvailable(${package})
  endif()
endmacro()

foreach(unwanted BUILD_TESTING TBB_TEST TBB_STRICT HWY_ENABLE_TESTS HWY_ENABLE_EXAMPLES EIGEN_BUILD_DOC
                 BENCHMARK_ENABLE_TESTING YAML_CPP_BUILD_TOOLS RAPIDJSON_BUILD_DOC RAPIDJSON_BUILD_EXAMPLES
                 RAPIDJSON_BUILD_TESTS)
  set(${unwanted} OFF CACHE BOOL "")
endforeach()

find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
racktwin_need(fmt fmtlib/fmt 9.1.0)
racktwin_need(CLI11 CLIUtils/CLI11 v2.1.2)
racktwin_need(nlohmann_json nlohmann/json v3.11.2)
# Only headers, and without a target.
racktwin_need(RapidJSON Tencent/rapidjson v1.1.0)
add_library(racktwin_rapidjson INTERFACE)
target_include_directories(racktwin_rapidjson SYSTEM INTERFACE
  $<IF:$<BOOL:${RapidJSON_FOUND}>,${RAPIDJSON_INCLUDE_DIRS},${rapidjson_SOURCE_DIR}/include>)
racktwin_need(tomlplusplus marzer/tomlplusplus v3.3.0)
racktwin_need(TBB uxlfoundation/oneTBB v2021.8.0)
racktwin_need(Eigen3 eigen-mirror/eigen 3.4.0)
racktwin_need(hwy google/highway 1.0.3)
if(NOT TARGET hwy::hwy)
  add_library(hwy::hwy ALIAS hwy)
endif()
# Its target has had a namespace since 0.8.
racktwin_need(yaml-cpp jbeder/yaml-cpp 0.8.0)
if(NOT TARGET yaml-cpp::yaml-cpp)
  add_library(yaml-cpp::yaml-cpp ALIAS yaml-cpp)
endif()

# Only headers: Asio and Beast for the server, and Intrusive, which Beast brings, for the prefix cache.
set(BOOST_INCLUDE_LIBRARIES asio beast)
racktwin_need(Boost boostorg/boost boost-1.81.0)
add_library(racktwin_boost INTERFACE)
target_link_libraries(racktwin_boost INTERFACE $<IF:$<TARGET_EXISTS:Boost::beast>,Boost::beast,Boost::headers>)

# One header, for the size of an image that is sent to the server.
find_path(STB_INCLUDE stb_image.h PATH_SUFFIXES stb)
if(NOT STB_INCLUDE)
  racktwin_need(stb nothings/stb f75e8d1cad7d90d72ef7a4661f1b994ef78b4e31)
endif()
add_library(racktwin_stb INTERFACE)
target_include_directories(racktwin_stb SYSTEM INTERFACE $<IF:$<BOOL:${STB_INCLUDE}>,${STB_INCLUDE},${stb_SOURCE_DIR}>)

# For patterns and Unicode. Distributions ship these two without CMake packages.
find_package(PkgConfig REQUIRED)
pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)

if(RACKTWIN_TESTS)
  racktwin_need(GTest google/googletest release-1.12.1)
  racktwin_need(benchmark google/benchmark v1.7.1)
endif()
