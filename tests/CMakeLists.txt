find_package(Catch2 REQUIRED)

if(Catch2_VERSION VERSION_LESS 3)
  add_library(tombola_test_main STATIC support/main.cpp)
  target_link_libraries(tombola_test_main PUBLIC Catch2::Catch2)
else()
  add_library(tombola_test_main INTERFACE)
  target_link_libraries(tombola_test_main INTERFACE Catch2::Catch2WithMain)
endif()

# tombola_test(NAME SOURCES ... LIBRARIES ...) builds bin/test-NAME and registers it with CTest.
function(tombola_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "SOURCES;LIBRARIES")
  add_executable(test-${name} ${test_SOURCES})
  target_link_libraries(test-${name} PRIVATE tombola_test_main tombola_protocol ${test_LIBRARIES})
  target_compile_definitions(test-${name} PRIVATE
    TOMBOLA_TEST_DATA="${PROJECT_SOURCE_DIR}/tests/data")
  add_test(NAME ${name} COMMAND test-${name})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)
  if(TOMBOLA_SANITIZE)
    target_compile_options(test-${name} PRIVATE -O0)  # Optimising would take longer than the test.
    target_precompile_headers(test-${name} REUSE_FROM tombola_parsed_catch)
    set_tests_properties(${name} PROPERTIES TIMEOUT 3600)  # The scalar kernels become very slow.
  endif()
endfunction()

# Catch2's macros take several times as long to compile when optimised harder.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-O1>")
if(TOMBOLA_SANITIZE STREQUAL address)
  add_compile_options(-fno-sanitize=fuzzer-no-link)  # Reaching more of a test is no progress.
endif()
set_source_files_properties(support/main.cpp PROPERTIES
  COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)

if(TOMBOLA_SANITIZE)
  add_library(tombola_parsed_catch OBJECT "${PROJECT_BINARY_DIR}/empty.cpp")
  target_compile_options(tombola_parsed_catch PRIVATE -O0 -fPIE)  # As for a test.
  target_precompile_headers(tombola_parsed_catch PRIVATE ${standard_headers} support/catch.hpp)
endif()
if(TOMBOLA_SANITIZE STREQUAL thread)
  target_sources(tombola_actors PRIVATE support/caf_mailbox_order.cpp)
  target_link_options(tombola_actors INTERFACE
    LINKER:--wrap=_ZN3caf15scheduled_actor7enqueueESt10unique_ptrINS_15mailbox_elementENS_6detail8disposerEEPNS_14execution_unitE
    LINKER:--wrap=_ZN3caf6detail9try_matchERKNS_17type_erased_tupleEPKNS0_12meta_elementEm)
endif()

add_library(tombola_random_cases STATIC support/random_cases.cpp)
target_link_libraries(tombola_random_cases PUBLIC tombola_cpu)

add_subdirectory(c)
add_subdirectory(generator)
add_subdirectory(golden)
add_subdirectory(history)
add_subdirectory(layers)
add_subdirectory(lifecycle)
add_subdirectory(outputs)
add_subdirectory(protocol)
add_subdirectory(reference)
add_subdirectory(reliability)
add_subdirectory(kernels)
add_subdirectory(runtime)
add_subdirectory(observe)
if(NOT TOMBOLA_SANITIZE)
  add_subdirectory(package)
endif()
if(TOMBOLA_CUDA)
  add_subdirectory(cuda)
endif()
if(TOMBOLA_PROGRAMS)
  add_subdirectory(fuzz)
  add_subdirectory(limits)
  add_subdirectory(replay)
endif()
if(TARGET tombola_bench)
  add_subdirectory(bench)
endif()
add_subdirectory(llama)

if(TOMBOLA_PYTHON)
  add_subdirectory(python)
endif()
