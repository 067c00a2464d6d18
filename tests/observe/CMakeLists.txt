# The other process of the snapshot tests.
add_executable(continue-snapshot continue_snapshot.cpp)
target_link_libraries(continue-snapshot PRIVATE tombola_fake_device)

find_package(nlohmann_json 3.10 REQUIRED)
tombola_test(observe
  SOURCES observe_test.cpp snapshot_test.cpp
  LIBRARIES tombola_fake_device tombola_simulated nlohmann_json::nlohmann_json)
target_compile_definitions(test-observe PRIVATE
  TOMBOLA_CONTINUE_SNAPSHOT="$<TARGET_FILE:continue-snapshot>")
add_dependencies(test-observe continue-snapshot)

if(TOMBOLA_PROGRAMS)
  find_package(Python3 REQUIRED COMPONENTS Interpreter)
  add_test(NAME trace-command COMMAND Python3::Interpreter -B
    "${CMAKE_CURRENT_SOURCE_DIR}/test_trace_command.py" $<TARGET_FILE:tombola-cli>)
endif()
