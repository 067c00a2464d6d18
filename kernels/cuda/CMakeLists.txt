if(TOMBOLA_CUDA)
  add_library(tombola_cuda STATIC
    draw_kernel.cu edit_kernels.cu host/cuda_backend.cpp host/staging.cpp
    host/step_checks.cpp)
  # Static, so that a CUDA build starts on a machine without CUDA.
  target_link_libraries(tombola_cuda PRIVATE CUDA::cudart_static)
else()
  add_library(tombola_cuda STATIC host/no_device.cpp)
endif()
target_link_libraries(tombola_cuda PUBLIC tombola_stages)
