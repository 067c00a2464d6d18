# A project in C that takes Tombola in with add_subdirectory, and has settings that would harm it.
cmake_minimum_required(VERSION 3.22)
project(parent LANGUAGES C)

set(CMAKE_CXX_STANDARD 11)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_UNITY_BUILD ON)
add_compile_options(-ffast-math -ffp-contract=fast -fno-exceptions -Werror -Wfloat-equal)

add_subdirectory("${TOMBOLA_SOURCE}" tombola)

set(CMAKE_UNITY_BUILD OFF)
add_executable(c-host "${TOMBOLA_SOURCE}/examples/c_host_loop.c")
target_link_libraries(c-host PRIVATE tombola::tombola)
