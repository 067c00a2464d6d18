find_package(Boost 1.74 REQUIRED CONFIG)
find_package(CAF REQUIRED)
find_package(Threads REQUIRED)

add_library(tombola_actors STATIC
  actor_pool.cpp
  actor_threads.cpp
  wakeup.cpp)
target_link_libraries(tombola_actors
  PUBLIC tombola_protocol Threads::Threads
  PRIVATE Boost::headers CAF::core)
