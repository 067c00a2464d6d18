# The CPU kernels and print-draws alone, so that a cross build needs no library but Highway.
cmake_minimum_required(VERSION 3.22)
project(tombola_neon LANGUAGES CXX)

cmake_path(SET PROJECT_SOURCE_DIR NORMALIZE "${CMAKE_CURRENT_SOURCE_DIR}/../..")
include("${PROJECT_SOURCE_DIR}/cmake/compile_options.cmake")
add_subdirectory("${PROJECT_SOURCE_DIR}/protocol" protocol EXCLUDE_FROM_ALL)
add_subdirectory("${PROJECT_SOURCE_DIR}/kernels" kernels EXCLUDE_FROM_ALL)

set(sources kernels/drawn.cpp kernels/print_draws.cpp support/random_cases.cpp)
list(TRANSFORM sources PREPEND "${PROJECT_SOURCE_DIR}/tests/")
add_executable(print-draws ${sources})
target_link_libraries(print-draws PRIVATE tombola_cpu)
