add_library(tombola_generator_support STATIC support.cpp)
target_link_libraries(tombola_generator_support PUBLIC tombola tombola_simulated)

tombola_test(generator
  SOURCES beam_test.cpp failure_test.cpp fairness_test.cpp run_ahead_test.cpp stress_test.cpp tokens_test.cpp
  LIBRARIES tombola_fake_device tombola_generator_support)
if(TOMBOLA_CUDA)
  tombola_test(cuda-generator SOURCES cuda_test.cpp
    LIBRARIES tombola_generator_support CUDA::cudart_static)
endif()

if(TOMBOLA_PROGRAMS)
  add_test(NAME simulate COMMAND "${CMAKE_COMMAND}" "-DTOMBOLA=$<TARGET_FILE:tombola-cli>"
    -P "${CMAKE_CURRENT_SOURCE_DIR}/simulate_test.cmake")
endif()
