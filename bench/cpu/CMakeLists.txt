target_sources(tombola-bench PRIVATE cpu_suite.cpp option_cells.cpp)
target_link_libraries(tombola-bench PRIVATE tombola_sequence)

if(Llama_FOUND)
  target_sources(tombola-bench PRIVATE llama_peers.cpp)
  target_link_libraries(tombola-bench PRIVATE tombola_llama_chain)
else()
  target_sources(tombola-bench PRIVATE no_peers.cpp)
endif()
