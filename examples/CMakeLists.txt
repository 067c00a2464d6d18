# tombola_example(SOURCE EXPECTED LIBRARY...) builds bin/example-NAME. Its test looks for EXPECTED in the
# output, which CTest would take in place of the exit status, so a failure is looked for too.
function(tombola_example source expected)
  cmake_path(GET source STEM name)
  string(REPLACE "_" "-" name "example-${name}")
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ${ARGN})
  if(TOMBOLA_TESTS)
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES PASS_REGULAR_EXPRESSION "${expected}"
      FAIL_REGULAR_EXPRESSION "failed: " SKIP_RETURN_CODE 77 TIMEOUT 600)
  endif()
endfunction()

tombola_example(host_loop.cpp "finished: [a-z].*finished: [a-z]" tombola tombola_simulated)
tombola_example(our_loop.cpp "greedy: 1 2 3 4 5 6 7 8 9 0 1 2\n" tombola)
tombola_example(c_host_loop.c "tokens: 1 2 3 4 5 6 7 8 9 0 1 2\n" tombola::tombola)
tombola_example(c_our_loop.c "tokens: 1 2 3 4 5 6 7 8 9 0 1 2\n" tombola::tombola)
tombola_example(snapshot.cpp "the same tokens" tombola::tombola)
if(TOMBOLA_CUDA)
  tombola_example(cuda_graph.cu "greedy: 1 2 3 4 5 6 7 8\n" tombola CUDA::cudart_static)
endif()

# These need a model, so tests/llama runs them.
if(Llama_FOUND)
  add_executable(example-prompt-lookup prompt_lookup.cpp)
  target_link_libraries(example-prompt-lookup PRIVATE tombola_llama)
  add_executable(example-llama-model llama_model.cpp)
  target_link_libraries(example-llama-model PRIVATE tombola::llama)
  add_executable(example-llama-sampler llama_sampler.cpp)
  target_link_libraries(example-llama-sampler PRIVATE tombola::llama Llama::llama)
endif()
