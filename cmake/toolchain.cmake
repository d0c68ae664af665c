set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# The same objects go into the command, the shared library and the Python module.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# Most of a file's time goes to the templates that all files share, so each target is compiled as one file.
# Names in its anonymous namespaces must therefore differ.
option(CMAKE_UNITY_BUILD "Compile each target as one file" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Relative paths let a second checkout reuse the first one's objects.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${CCACHE})
endif()

find_program(MOLD mold)
if(MOLD AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 12.1)
  add_link_options(-fuse-ld=mold)
endif()

add_library(racktwin_flags INTERFACE)
# No contraction into FMA: quantisation is bit-exact, and JSON is byte-identical across machines.
# In a unity build g++ takes every source for a header, and raises -Wsubobject-linkage.
# g++ 12 raises -Wrestrict falsely inside std::string (GCC bug 105329).
target_compile_options(racktwin_flags INTERFACE
  -Wall -Wextra -Wshadow -Wno-missing-field-initializers -Wno-restrict -Wno-subobject-linkage -ffp-contract=off -fno-math-errno)
target_compile_definitions(racktwin_flags INTERFACE RACKTWIN_VERSION="${PROJECT_VERSION}")

if(RACKTWIN_SANITIZE)
  add_compile_options(-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  add_compile_definitions(_GLIBCXX_ASSERTIONS RACKTWIN_SANITIZED)
  add_link_options(-fsanitize=address,undefined)
elseif(RACKTWIN_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize=vptr,function,pointer-overflow -fno-sanitize-recover=all)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
elseif(RACKTWIN_SANITIZE_THREADS)
  # Asio's fences only order what its locks already do.
  add_compile_options(-fsanitize=thread -Wno-tsan)
  add_compile_definitions(RACKTWIN_SANITIZED)
  add_link_options(-fsanitize=thread)
endif()
