find_package(Boost 1.74 REQUIRED CONFIG)
find_package(CAF REQUIRED)
find_package(Threads REQUIRED)

add_library(tombola_actors STATIC
  actor_pool.cpp
  actor_threads.cpp
  processor_threads.cpp
  step_loop.cpp
  wakeup.cpp
  device/device_rows.cpp
  device/device_steps.cpp
  device/device_watcher.cpp
  device/roll_call.cpp
  loop/beam_group.cpp
  loop/courier.cpp
  loop/event_buffer.cpp
  loop/sequence_table.cpp
  loop/sequences.cpp
  loop/step_entries.cpp
  loop/waiter.cpp
  loop/work_board.cpp
  sequence/cpu_rows.cpp
  sequence/parcel.cpp)
target_link_libraries(tombola_actors
  PUBLIC tombola_sequence tombola_cpu tombola_cuda Threads::Threads
  PRIVATE Boost::headers CAF::core)

add_subdirectory(forward)
add_subdirectory(observe)
