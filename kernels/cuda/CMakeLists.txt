if(TOMBOLA_CUDA)
  add_library(tombola_cuda STATIC
    cuda_drawer.cpp draw_kernel.cu edit_kernels.cu head_start.cpp staging.cpp step_checks.cpp)
  # Static, so that a CUDA build starts on a machine without CUDA.
  target_link_libraries(tombola_cuda PRIVATE CUDA::cudart_static)
else()
  add_library(tombola_cuda STATIC no_device.cpp)
endif()
target_link_libraries(tombola_cuda PUBLIC tombola_stages)
