# Script: writes every TOML file under DATA into OUTPUT as string literals.
file(GLOB_RECURSE files RELATIVE ${DATA} ${DATA}/*.toml)
list(SORT files)
set(rows "")
foreach(file IN LISTS files)
  file(READ ${DATA}/${file} text)
  get_filename_component(folder ${file} DIRECTORY)
  get_filename_component(name ${file} NAME_WLE)
  string(APPEND rows "{\"${folder}\", \"${name}\", R\"racktwin(${text})racktwin\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"racktwin/io/builtin_data.hpp\"
namespace racktwin {
std::span<const BuiltinFile> builtin_files() {
static constexpr BuiltinFile kFiles[] = {
${rows}};
return kFiles;
}
}
")
