# Finds llama.cpp, under Llama_ROOT or on the system, and defines the target Llama::llama.
# Llama::headers is the same without the libraries.
#
# Llama_ROOT is usually a conda environment, which also holds its own libstdc++, OpenSSL and more.
# llama.cpp's package file would put all of those in front of the system's, so it is not used.

find_path(Llama_INCLUDE_DIR llama.h)
find_library(Llama_LIBRARY llama)
find_library(Llama_GGML_LIBRARY ggml)
find_library(Llama_GGML_BASE_LIBRARY ggml-base)
# Optional: the tests compare it with and without Tombola.
find_program(Llama_SERVER llama-server HINTS "${Llama_INCLUDE_DIR}/../bin" NO_DEFAULT_PATH)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(Llama
  REQUIRED_VARS Llama_LIBRARY Llama_GGML_LIBRARY Llama_GGML_BASE_LIBRARY Llama_INCLUDE_DIR)

if(Llama_FOUND AND NOT TARGET Llama::llama)
  # The compiler sees a folder with links to llama.cpp's headers and to no others.
  set(llama_include "${PROJECT_BINARY_DIR}/llama-include")
  file(GLOB llama_headers
    "${Llama_INCLUDE_DIR}/llama*.h" "${Llama_INCLUDE_DIR}/ggml*.h" "${Llama_INCLUDE_DIR}/gguf.h")
  file(MAKE_DIRECTORY "${llama_include}")
  foreach(header IN LISTS llama_headers)
    cmake_path(GET header FILENAME header_name)
    file(CREATE_LINK "${header}" "${llama_include}/${header_name}" SYMBOLIC)
  endforeach()

  # The loader looks where the compiler's own libstdc++ is before it looks beside llama.cpp.
  execute_process(COMMAND "${CMAKE_CXX_COMPILER}" -print-file-name=libstdc++.so.6
    OUTPUT_VARIABLE system_runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
  file(REAL_PATH "${system_runtime}" system_runtime)
  cmake_path(GET system_runtime PARENT_PATH system_libraries)

  add_library(Llama::headers INTERFACE IMPORTED)
  target_include_directories(Llama::headers INTERFACE "${llama_include}")
  # Newer versions deprecate `llama_decode` in favour of a call that build 9222 lacks.
  target_compile_options(Llama::headers INTERFACE -Wno-deprecated-declarations)

  add_library(Llama::llama INTERFACE IMPORTED)
  target_link_libraries(Llama::llama INTERFACE Llama::headers
    "${Llama_LIBRARY}" "${Llama_GGML_LIBRARY}" "${Llama_GGML_BASE_LIBRARY}")
  target_link_options(Llama::llama INTERFACE "LINKER:-rpath,${system_libraries}")
endif()
