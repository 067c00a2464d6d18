# These need no CUDA, so that a fake device in the tests can use them too.
add_library(tombola_cuda STATIC host/heavy_slots.cpp host/memory_layout.cpp host/slot_rules.cpp
  host/slot_updates.cpp host/staging.cpp)
if(TOMBOLA_CUDA)
  target_sources(tombola_cuda PRIVATE
    draw_kernel.cu edit_kernel.cu slot_kernels.cu host/context.cpp host/cuda_backend.cpp
    host/device_memory.cpp host/step_checks.cpp host/work_order.cpp)
  # Static, so that a CUDA build starts on a machine without CUDA.
  target_link_libraries(tombola_cuda PRIVATE CUDA::cudart_static)
else()
  target_sources(tombola_cuda PRIVATE host/no_device.cpp)
endif()
target_link_libraries(tombola_cuda PUBLIC tombola_history)
