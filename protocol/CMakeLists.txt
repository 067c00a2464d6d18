find_package(nlohmann_json 3.10 REQUIRED)

add_library(tombola_protocol STATIC
  array_step_checks.cpp
  body.cpp
  checker.cpp
  dialects/llama_server.cpp
  dialects/sglang.cpp
  dialects/transformers.cpp
  dialects/vllm.cpp
  field_readers.cpp
  json.cpp
  parameters.cpp
  parser.cpp
  per_thread.cpp
  reading.cpp
  request_checks.cpp
  stage_names.cpp
  status.cpp
  step_checks.cpp
  step_overlaps.cpp
  unread_keys.cpp
  utf8.cpp
  warnings.cpp)
target_include_directories(tombola_protocol PUBLIC
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>"
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>")
target_link_libraries(tombola_protocol PRIVATE nlohmann_json::nlohmann_json)
