# TOMBOLA_SANITIZE instruments everything that is built. `./dev test --sanitize` sets it.

if(NOT TOMBOLA_SANITIZE)
  return()
elseif(TOMBOLA_SANITIZE STREQUAL thread)
  set(sanitizers -fsanitize=thread)
elseif(TOMBOLA_SANITIZE STREQUAL address)
  # The library's assertions catch an index that is wrong but within a vector's capacity.
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
else()
  message(FATAL_ERROR "TOMBOLA_SANITIZE must be thread or address, not ${TOMBOLA_SANITIZE}")
endif()

# One build serves the tests and the fuzzer, which needs to see what an input has reached.
if(TOMBOLA_SANITIZE STREQUAL address AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  set(libfuzzer_found ON)
  list(APPEND sanitizers -fsanitize=fuzzer-no-link)
endif()

add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${sanitizers};-g1;-fno-omit-frame-pointer>")
add_link_options(${sanitizers})
