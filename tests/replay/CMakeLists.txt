find_package(nlohmann_json 3.10 REQUIRED)

tombola_test(replay SOURCES replay_test.cpp LIBRARIES tombola_replay nlohmann_json::nlohmann_json)

# The same cases on a GPU. Without one they are reported as skipped.
add_test(NAME replay-cuda COMMAND test-replay "[cuda]")
set_tests_properties(replay-cuda PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)

add_test(NAME replay-command
  COMMAND sh "${CMAKE_CURRENT_SOURCE_DIR}/command_test.sh" $<TARGET_FILE:tombola-cli>)
