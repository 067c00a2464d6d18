find_package(nlohmann_json 3.10 REQUIRED)

tombola_test(user-text SOURCES user_text_test.cpp
  LIBRARIES tombola_fake_device tombola_replay nlohmann_json::nlohmann_json)

# It replaces operator new and caps the address space, and a sanitizer needs both for itself.
if(NOT TOMBOLA_SANITIZE)
  tombola_test(limits SOURCES capped.cpp growth_test.cpp refusals_test.cpp
    LIBRARIES tombola_fake_device tombola_replay)
  target_compile_definitions(test-limits PRIVATE TOMBOLA_SOURCE="${PROJECT_SOURCE_DIR}")
endif()
