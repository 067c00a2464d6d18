add_library(tombola_simulated STATIC contents.cpp cpu_backend.cpp simulated_model.cpp)
target_include_directories(tombola_simulated PUBLIC
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")
target_link_libraries(tombola_simulated PUBLIC tombola_protocol)

if(TOMBOLA_CUDA)
  target_sources(tombola_simulated PRIVATE cuda_backend.cu)
  target_link_libraries(tombola_simulated PRIVATE CUDA::cudart_static)
else()
  target_sources(tombola_simulated PRIVATE no_cuda_backend.cpp)
endif()
