add_library(tombola_llama STATIC llama_model.cpp log.cpp session.cpp text.cpp)
target_include_directories(tombola_llama PUBLIC
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>"
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/runtime/include>")
target_link_libraries(tombola_llama PUBLIC tombola_protocol Llama::llama)
