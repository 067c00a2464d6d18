target_sources(tombola-bench PRIVATE
  actors_suite.cpp host_cases.cpp loop_cases.cpp step_cases.cpp stepper.cpp)
target_link_libraries(tombola-bench PRIVATE tombola tombola_actors tombola_simulated)

if(Llama_FOUND)
  target_sources(tombola-bench PRIVATE llama_pool.cpp)
  target_link_libraries(tombola-bench PRIVATE tombola_llama_chain)
else()
  target_sources(tombola-bench PRIVATE no_llama_pool.cpp)
endif()
