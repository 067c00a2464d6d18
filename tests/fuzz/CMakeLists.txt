find_package(nlohmann_json 3.10 REQUIRED)

add_library(tombola_fuzz_targets STATIC c_calls.cpp c_host.cpp readers.cpp seeds.cpp)
target_link_libraries(tombola_fuzz_targets
  PUBLIC tombola_fake_device PRIVATE tombola_replay nlohmann_json::nlohmann_json)
target_compile_definitions(tombola_fuzz_targets PRIVATE
  TOMBOLA_TEST_DATA="${PROJECT_SOURCE_DIR}/tests/data")

tombola_test(fuzz-seeds SOURCES seeds_test.cpp LIBRARIES tombola_fuzz_targets)

# It is compiled in every build, so that it cannot rot, and linked only where there is libFuzzer.
add_library(tombola_fuzzer_entry OBJECT fuzzer.cpp)
target_link_libraries(tombola_fuzzer_entry PUBLIC tombola_fuzz_targets)
if(TOMBOLA_SANITIZE STREQUAL address)
  add_executable(tombola-fuzz)
  target_link_libraries(tombola-fuzz PRIVATE tombola_fuzzer_entry)
  target_link_options(tombola-fuzz PRIVATE -fsanitize=fuzzer)
endif()
