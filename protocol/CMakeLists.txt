add_library(tombola_protocol STATIC request_checks.cpp status.cpp utf8.cpp warnings.cpp)
target_include_directories(tombola_protocol PUBLIC
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>"
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>")
