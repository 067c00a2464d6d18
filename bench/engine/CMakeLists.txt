if(Llama_FOUND)
  target_sources(tombola-bench PRIVATE engine_suite.cpp)
  target_link_libraries(tombola-bench PRIVATE tombola_llama tombola_llama_chain tombola)
endif()
