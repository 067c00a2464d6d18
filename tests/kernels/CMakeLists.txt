tombola_test(kernels
  SOURCES agreement_test.cpp drawn.cpp reference_test.cpp
  LIBRARIES tombola_random_cases tombola_reference)
