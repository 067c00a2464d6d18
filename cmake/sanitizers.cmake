# TOMBOLA_SANITIZE instruments everything that is built. `./dev test --sanitize` sets it.

if(NOT TOMBOLA_SANITIZE)
  return()
elseif(NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  message(FATAL_ERROR "TOMBOLA_SANITIZE needs Clang")
elseif(TOMBOLA_SANITIZE STREQUAL thread)
  set(sanitizers -fsanitize=thread)
  # Linking as C leaves out the sanitizer's operator new, which a test could not replace to make
  # allocations fail. It still sees every malloc.
  add_link_options(--driver-mode=gcc)
  link_libraries(stdc++ m)
elseif(TOMBOLA_SANITIZE STREQUAL address)
  # The library's assertions catch an index that is wrong but within a vector's capacity.
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  # One build serves the tests and the fuzzer, which needs to see what an input has reached.
  list(APPEND sanitizers -fsanitize=fuzzer-no-link)
  add_link_options(--driver-mode=g++)  # A C program needs the sanitizer's C++ part for our library.
else()
  message(FATAL_ERROR "TOMBOLA_SANITIZE must be thread or address, not ${TOMBOLA_SANITIZE}")
endif()

add_compile_options(${sanitizers} -g1 -fno-omit-frame-pointer -pthread)
add_link_options(${sanitizers})
string(TOUPPER "__SANITIZE_${TOMBOLA_SANITIZE}__" gcc_macro)
add_compile_definitions(${gcc_macro})  # Older Clang does not define it.

# Most of the time of such a build would go into parsing the standard library over and over.
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
set(standard_headers <algorithm> <atomic> <chrono> <cmath> <condition_variable> <deque> <functional>
  <map> <memory> <mutex> <optional> <random> <set> <span> <sstream> <string> <thread>
  <unordered_map> <vector>)
add_library(tombola_parsed_headers OBJECT "${PROJECT_BINARY_DIR}/empty.cpp")
target_precompile_headers(tombola_parsed_headers PRIVATE ${standard_headers})

function(tombola_reuse_parsed_headers folder)
  get_property(targets DIRECTORY "${folder}" PROPERTY BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    get_target_property(options ${target} COMPILE_OPTIONS)
    if(type MATCHES "STATIC_LIBRARY|OBJECT_LIBRARY" AND NOT target MATCHES _parsed_
        AND NOT options MATCHES -fno-sanitize=)
      target_precompile_headers(${target} REUSE_FROM tombola_parsed_headers)
    endif()
  endforeach()
  get_property(subfolders DIRECTORY "${folder}" PROPERTY SUBDIRECTORIES)
  foreach(subfolder IN LISTS subfolders)
    tombola_reuse_parsed_headers("${subfolder}")
  endforeach()
endfunction()
cmake_language(DEFER CALL tombola_reuse_parsed_headers "${PROJECT_SOURCE_DIR}")
