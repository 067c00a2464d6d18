if(NOT EXISTS "${TOMBOLA_FLASHINFER}/version.txt")
  message(FATAL_ERROR "TOMBOLA_FLASHINFER must be the folder that tools/flashinfer_headers.py prints")
endif()
file(STRINGS "${TOMBOLA_FLASHINFER}/version.txt" flashinfer_version)

add_library(tombola_flashinfer STATIC cake.cu cub_top_k.cu glue.cu sampling.cu top_k.cu)
target_compile_definitions(tombola_flashinfer INTERFACE
  TOMBOLA_FLASHINFER_VERSION="${flashinfer_version}")
# FlashInfer's own CUB must be found before the toolkit's.
target_include_directories(tombola_flashinfer PRIVATE
  "${PROJECT_SOURCE_DIR}"
  "${TOMBOLA_FLASHINFER}/include"
  "${TOMBOLA_FLASHINFER}/cccl/cub"
  "${TOMBOLA_FLASHINFER}/cccl/libcudacxx/include"
  "${TOMBOLA_FLASHINFER}/cccl/thrust")

# These options replace ours, which would slow the peer down. It builds Cake without fast math.
set_target_properties(tombola_flashinfer PROPERTIES
  COMPILE_OPTIONS "-w;-O3;-DNDEBUG;--expt-relaxed-constexpr;-DFLASHINFER_ENABLE_BF16"
  CUDA_ARCHITECTURES 90a-real
  CUDA_STANDARD 17)
set_source_files_properties(cub_top_k.cu glue.cu sampling.cu top_k.cu PROPERTIES
  COMPILE_OPTIONS -use_fast_math)

add_library(tombola_flashinfer_for_python MODULE for_python.cpp)
target_include_directories(tombola_flashinfer_for_python PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(tombola_flashinfer_for_python PRIVATE tombola_flashinfer CUDA::cudart_static)
target_link_options(tombola_flashinfer_for_python PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(tombola_flashinfer_for_python PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
