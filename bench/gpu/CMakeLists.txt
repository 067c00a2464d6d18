target_sources(tombola_bench PRIVATE targets.cpp)

set(TOMBOLA_FLASHINFER "" CACHE PATH
  "The folder that tools/flashinfer_headers.py prints, for the gpu benchmark's peer")
if(NOT TOMBOLA_CUDA)
  return()
endif()

add_library(tombola_bench_gpu OBJECT
  device.cpp gpu_suite.cpp our_draws.cpp probes.cu rig.cpp stopwatch.cpp)
target_link_libraries(tombola_bench_gpu PUBLIC tombola_bench tombola CUDA::cudart_static)
target_link_libraries(tombola-bench PRIVATE tombola_bench_gpu)

if(TOMBOLA_FLASHINFER)
  add_subdirectory(flashinfer)
  target_sources(tombola_bench_gpu PRIVATE flashinfer_peer.cpp)
  target_link_libraries(tombola_bench_gpu PUBLIC tombola_flashinfer)
else()
  target_sources(tombola_bench_gpu PRIVATE no_peer.cpp)
endif()
