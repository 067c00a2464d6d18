add_library(tombola_llama STATIC llama_model.cpp llama_samplers.cpp loaded_model.cpp log.cpp
  slot_sampler.cpp text.cpp)
target_include_directories(tombola_llama PUBLIC
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")
target_link_libraries(tombola_llama PUBLIC tombola Llama::llama)

tombola_shared_library(llama FROM tombola_llama FILE tombola-llama REQUIRES tombola
  DESCRIPTION "Tombola's samplers and model for llama.cpp"
  HEADERS "${CMAKE_CURRENT_SOURCE_DIR}/include")
target_link_libraries(tombola_llama_shared PUBLIC tombola_shared PRIVATE Llama::llama)
