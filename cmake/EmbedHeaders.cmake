# Writes OUTPUT, a C++ file that holds the text of each .cuh file under FOLDER, by its bare name.

file(GLOB_RECURSE headers RELATIVE ${FOLDER} ${FOLDER}/*.cuh)
set(entries "")
foreach(header ${headers})
  file(READ ${FOLDER}/${header} text)
  cmake_path(GET header FILENAME name)
  string(APPEND entries "    {\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"backends/cuda/generate/embedded.h\"

std::span<const ingot::cuda::EmbeddedHeader> ingot::cuda::embedded_headers() {
  static constexpr EmbeddedHeader headers[] = {
${entries}  };
  return headers;
}
")
