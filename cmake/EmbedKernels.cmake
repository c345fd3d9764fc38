# Run with -P: writes OUTPUT, a C++ file that holds the text of every .cl file under SOURCE_DIR.
file(GLOB_RECURSE kernels RELATIVE ${SOURCE_DIR} ${SOURCE_DIR}/*.cl)
set(entries "")
foreach(kernel IN LISTS kernels)
  file(READ ${SOURCE_DIR}/${kernel} text)
  string(APPEND entries "      {\"${kernel}\", R\"kernel(${text})kernel\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"gpu/kernel_source.hpp\"

const std::map<std::string_view, std::string_view>& etendue::gpu::kernel_files() {
  static const std::map<std::string_view, std::string_view> files = {
${entries}  };
  return files;
}
")
