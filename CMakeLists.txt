cmake_minimum_required(VERSION 3.22)
project(tombola VERSION 0.1.0 LANGUAGES CXX)

list(PREPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")

include(usable_cuda)
option(TOMBOLA_CUDA "Build the CUDA back end" ${cuda_is_usable})
option(TOMBOLA_PROGRAMS "Build the command, examples and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(TOMBOLA_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
include(CMakeDependentOption)
# A wheel holds only the Python package.
cmake_dependent_option(TOMBOLA_INSTALL "Install the libraries, the headers and the command"
  ${PROJECT_IS_TOP_LEVEL} "NOT SKBUILD" OFF)
option(TOMBOLA_PYTHON "Build the Python package, which needs nanobind" OFF)
option(TOMBOLA_WERROR "Treat compiler warnings as errors" OFF)
set(TOMBOLA_SANITIZE "" CACHE STRING "Build with a sanitizer: thread or address")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

if(NOT PROJECT_IS_TOP_LEVEL)
  include(subproject)
endif()
include(compile_options)
include(sanitizers)
include(package)

# Optional. Point Llama_ROOT at an installation, and use it under `if(Llama_FOUND)`.
find_package(Llama QUIET)

add_subdirectory(protocol)
add_subdirectory(kernels)
add_subdirectory(actors)
add_subdirectory(runtime)
add_subdirectory(adapters/simulated)

if(Llama_FOUND)
  add_subdirectory(adapters/llama)
endif()

if(TOMBOLA_PROGRAMS OR TOMBOLA_TESTS)
  enable_language(C)
endif()

if(TOMBOLA_TESTS)
  enable_testing()
endif()

if(TOMBOLA_PYTHON)
  add_subdirectory(python)
endif()

if(TOMBOLA_PROGRAMS)
  add_subdirectory(cli)
  add_subdirectory(examples)
  if(NOT TOMBOLA_SANITIZE)
    add_subdirectory(bench)
  endif()
endif()

if(TOMBOLA_TESTS)
  add_subdirectory(tests)
endif()
