find_package(Boost 1.74 REQUIRED CONFIG)
find_package(CAF REQUIRED)
find_package(Threads REQUIRED)

add_library(tombola_actors STATIC
  forward.cpp
  preprocessor.cpp
  sampler.cpp
  batching/batch_former.cpp
  batching/draw_starter.cpp
  batching/event_router.cpp
  batching/request_table.cpp
  step/array_steps.cpp
  step/device_rows.cpp
  step/device_slots.cpp
  step/device_steps.cpp
  step/device_watcher.cpp
  step/dispatcher.cpp
  step/event_buffer.cpp
  step/inbox.cpp
  step/plans.cpp
  step/rows.cpp
  step/score.cpp
  step/sequence_table.cpp
  step/sequences.cpp
  step/step_entries.cpp
  step/step_loop.cpp
  step/steps.cpp
  step/task.cpp
  step/waits.cpp
  system/actor_threads.cpp
  system/executor.cpp
  system/observer.cpp
  system/processor_threads.cpp
  system/trace_json.cpp
  system/tracer.cpp
  system/wakeup.cpp)
target_link_libraries(tombola_actors
  PUBLIC tombola_sequence tombola_cuda Boost::headers Threads::Threads
  PRIVATE CAF::core)
if(TOMBOLA_TESTS)
  # The assertions on every change of state are cheap, and are what the simulation trips over.
  target_compile_options(tombola_actors PRIVATE -UNDEBUG)
endif()

# NVTX is only headers, and is of use to a build without CUDA too.
find_path(TOMBOLA_NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h
  HINTS ${CUDAToolkit_INCLUDE_DIRS} PATHS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)
if(TOMBOLA_NVTX_INCLUDE_DIR)
  # Searched last, since naming a standard folder any other way breaks the C++ library's headers.
  set_source_files_properties(system/tracer.cpp PROPERTIES
    COMPILE_DEFINITIONS TOMBOLA_NVTX COMPILE_OPTIONS "-idirafter${TOMBOLA_NVTX_INCLUDE_DIR}")
  target_link_libraries(tombola_actors PRIVATE ${CMAKE_DL_LIBS})
endif()
