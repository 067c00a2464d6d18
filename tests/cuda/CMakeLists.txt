tombola_test(cuda SOURCES kernel_test.cpp
  LIBRARIES tombola_cuda tombola_random_cases CUDA::cudart_static)
