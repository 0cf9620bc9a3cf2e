# Writes OUTPUT, a C++ file that holds the text of each .cuh file in FOLDER.

file(GLOB headers RELATIVE ${FOLDER} ${FOLDER}/*.cuh)
set(entries "")
foreach(header ${headers})
  file(READ ${FOLDER}/${header} text)
  string(APPEND entries "    {\"${header}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"backends/cuda/generate/embedded.h\"

std::span<const ingot::cuda::EmbeddedHeader> ingot::cuda::embedded_headers() {
  static constexpr EmbeddedHeader headers[] = {
${entries}  };
  return headers;
}
")
