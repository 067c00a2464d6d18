target_sources(tombola_actors PRIVATE observer.cpp trace_json.cpp tracer.cpp)

# NVTX is only headers, and is of use to a build without CUDA too.
find_path(TOMBOLA_NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h
  HINTS ${CUDAToolkit_INCLUDE_DIRS} PATHS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)
if(TOMBOLA_NVTX_INCLUDE_DIR)
  # Searched last, since naming a standard folder any other way breaks the C++ library's headers.
  set_source_files_properties(tracer.cpp TARGET_DIRECTORY tombola_actors PROPERTIES
    COMPILE_DEFINITIONS TOMBOLA_NVTX COMPILE_OPTIONS "-idirafter${TOMBOLA_NVTX_INCLUDE_DIR}")
  target_link_libraries(tombola_actors PRIVATE ${CMAKE_DL_LIBS})
endif()
