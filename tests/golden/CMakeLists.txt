find_package(nlohmann_json 3.10 REQUIRED)

add_library(tombola_golden STATIC cases.cpp decode.cpp model.cpp)
target_link_libraries(tombola_golden
  PUBLIC tombola_fake_device PRIVATE nlohmann_json::nlohmann_json)
target_compile_definitions(tombola_golden PRIVATE
  TOMBOLA_TEST_DATA="${PROJECT_SOURCE_DIR}/tests/data")

tombola_test(golden SOURCES golden_test.cpp LIBRARIES tombola_golden)
