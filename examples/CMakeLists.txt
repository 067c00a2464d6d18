# tombola_example(SOURCE EXPECTED ...) builds bin/example-NAME. Its test looks for EXPECTED in the
# output, which CTest would take in place of the exit status, so a failure is looked for too.
function(tombola_example source expected)
  cmake_path(GET source STEM name)
  string(REPLACE "_" "-" name "example-${name}")
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE tombola::tombola ${ARGN})
  if(TOMBOLA_TESTS)
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES PASS_REGULAR_EXPRESSION "${expected}"
      FAIL_REGULAR_EXPRESSION "failed: " SKIP_RETURN_CODE 77 TIMEOUT 600)
  endif()
endfunction()

tombola_example(host_loop.cpp "finished: [a-z].*finished: [a-z]" tombola_simulated)
tombola_example(our_loop.cpp "greedy: 1 2 3 4 5 6 7 8 9 0 1 2\n")
if(TOMBOLA_CUDA)
  tombola_example(cuda_graph.cu "greedy: 1 2 3 4 5 6 7 8\n" CUDA::cudart_static)
endif()

# It needs a model, so tests/llama runs it.
if(Llama_FOUND)
  add_executable(example-prompt-lookup prompt_lookup.cpp)
  target_link_libraries(example-prompt-lookup PRIVATE tombola::llama)
endif()
