tombola_test(lifecycle SOURCES callback_test.cpp process_test.cpp
  LIBRARIES tombola_fake_device tombola_generator_support)
set_tests_properties(lifecycle PROPERTIES LABELS stress)
if(TOMBOLA_SANITIZE)
  target_compile_definitions(test-lifecycle PRIVATE TOMBOLA_SANITIZED)
endif()

add_executable(test-exit exit.cpp)
target_link_libraries(test-exit PRIVATE tombola_generator_support)
foreach(way IN ITEMS static_objects atexit_handler still_running from_the_model from_a_processor)
  add_test(NAME exit-${way} COMMAND test-exit ${way})
  set_tests_properties(exit-${way} PROPERTIES TIMEOUT 120 LABELS stress)
endforeach()
# These destroy nothing, and LeakSanitizer cannot follow Boost.Lockfree's tagged pointers.
set_tests_properties(exit-still_running exit-from_the_model exit-from_a_processor
  PROPERTIES ENVIRONMENT LSAN_OPTIONS=detect_leaks=0)

# It is not linked to the library, so it can count threads before the library is loaded.
add_executable(test-load load.cpp)
target_include_directories(test-load PRIVATE "${PROJECT_SOURCE_DIR}"
  "${PROJECT_SOURCE_DIR}/runtime/include")
target_link_libraries(test-load PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(test-load tombola_shared)
add_test(NAME load COMMAND test-load $<TARGET_FILE:tombola_shared>)
set_tests_properties(load PROPERTIES TIMEOUT 120)
