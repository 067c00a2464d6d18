tombola_test(cuda SOURCES array_step_test.cpp fault.cu kernel_test.cpp sampler_test.cpp
  LIBRARIES tombola_array_steps CUDA::cudart_static)
if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.5)
  target_sources(test-cuda PRIVATE manners_test.cpp)  # It makes green contexts.
endif()

# Each of these needs a process, or an environment, of its own.
foreach(tag IN ITEMS real fault hidden-gpu)
  add_test(NAME cuda-${tag} COMMAND test-cuda "[${tag}]")
  set_tests_properties(cuda-${tag} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)
endforeach()
set_tests_properties(cuda-hidden-gpu PROPERTIES ENVIRONMENT CUDA_VISIBLE_DEVICES=-1)

tombola_test(cuda-golden SOURCES end_points_test.cpp golden_test.cpp
  LIBRARIES tombola_end_points tombola_golden CUDA::cudart_static)
