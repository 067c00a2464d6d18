# Sets cuda_is_usable. An nvcc that cannot build Tombola is left out with a warning, so that the
# CPU's part still builds.

include(CheckLanguage)
set(cuda_is_usable OFF)
if(DEFINED TOMBOLA_CUDA AND NOT TOMBOLA_CUDA)
  return()
endif()

check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  execute_process(COMMAND "${CMAKE_CUDA_COMPILER}" --version OUTPUT_VARIABLE nvcc_version)
  if(nvcc_version MATCHES "release ([0-9.]+)" AND CMAKE_MATCH_1 VERSION_LESS 12)
    message(WARNING "CUDA ${CMAKE_MATCH_1} is older than 12, so Tombola is built without CUDA.")
  else()
    set(cuda_is_usable ON)
  endif()
else()
  find_program(nvcc_on_path nvcc NO_CACHE)
  if(nvcc_on_path)
    message(WARNING "${nvcc_on_path} cannot compile a test program, so Tombola is built without "
      "CUDA. If GCC is too new for it, set CUDAHOSTCXX to an older one and start a new build "
      "folder.")
  endif()
endif()
