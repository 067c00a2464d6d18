find_package(nlohmann_json 3.10 REQUIRED)

add_library(tombola_replay STATIC batch.cpp buffer.cpp line.cpp replay.cpp)
target_link_libraries(tombola_replay PUBLIC tombola PRIVATE nlohmann_json::nlohmann_json)
target_compile_definitions(tombola_replay PRIVATE TOMBOLA_CUDA=$<BOOL:${TOMBOLA_CUDA}>)
if(TOMBOLA_CUDA)
  target_link_libraries(tombola_replay PRIVATE CUDA::cudart_static)
endif()
