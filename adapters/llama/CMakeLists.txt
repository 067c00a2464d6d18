find_package(hwy 1.0.3 REQUIRED)

# What the adapter shares with the library for llama-server.
add_library(tombola_llama_slot OBJECT candidates.cpp slot_sampler.cpp text.cpp)
target_include_directories(tombola_llama_slot PUBLIC
  "$<TARGET_PROPERTY:tombola,INTERFACE_INCLUDE_DIRECTORIES>")
target_link_libraries(tombola_llama_slot PUBLIC Llama::headers PRIVATE hwy::hwy)

add_library(tombola_llama STATIC
  llama_model.cpp llama_samplers.cpp loaded_model.cpp log.cpp suppressed.cpp)
target_include_directories(tombola_llama PUBLIC
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")
target_link_libraries(tombola_llama PUBLIC tombola Llama::llama PRIVATE tombola_llama_slot)

tombola_shared_library(llama FROM tombola_llama FILE tombola-llama REQUIRES tombola
  DESCRIPTION "Tombola's samplers and model for llama.cpp"
  HEADERS "${CMAKE_CURRENT_SOURCE_DIR}/include")
# libtombola.so does not export `usable_cores`.
target_sources(tombola_llama_shared PRIVATE "${PROJECT_SOURCE_DIR}/runtime/cores.cpp")
target_link_libraries(tombola_llama_shared PUBLIC tombola_shared
  PRIVATE tombola_llama_slot Llama::llama)

add_subdirectory(server)
