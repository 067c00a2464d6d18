add_library(tombola_llama STATIC llama_model.cpp log.cpp session.cpp text.cpp)
add_library(tombola::llama ALIAS tombola_llama)
target_include_directories(tombola_llama PUBLIC
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")
target_link_libraries(tombola_llama PUBLIC tombola Llama::llama)
