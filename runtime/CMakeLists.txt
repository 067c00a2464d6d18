find_package(Boost 1.74 REQUIRED CONFIG)
find_package(spdlog REQUIRED)

add_library(tombola STATIC
  cores.cpp
  event_queue.cpp
  generator.cpp
  log.cpp
  prometheus.cpp
  runtime.cpp
  sampler.cpp)
add_library(tombola::tombola ALIAS tombola)
target_include_directories(tombola PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")
target_compile_features(tombola PUBLIC cxx_std_20)
target_link_libraries(tombola PUBLIC tombola_protocol PRIVATE tombola_actors Boost::headers spdlog::spdlog)
