find_package(Boost 1.74 REQUIRED CONFIG)
find_package(spdlog REQUIRED)

add_library(tombola STATIC
  cores.cpp
  event_queue.cpp
  generator.cpp
  generator_core.cpp
  log.cpp
  fork_guard.cpp
  prometheus.cpp
  runtime.cpp
  sampler.cpp
  score.cpp)
target_include_directories(tombola PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")
target_compile_features(tombola PUBLIC cxx_std_20)
target_link_libraries(tombola PUBLIC tombola_protocol PRIVATE tombola_actors Boost::headers spdlog::spdlog)

add_subdirectory(c)

tombola_shared_library(tombola FROM tombola FILE tombola
  DESCRIPTION "A token sampler for LLM engines"
  HEADERS "${PROJECT_SOURCE_DIR}/protocol/include" "${CMAKE_CURRENT_SOURCE_DIR}/include")
# From an archive the linker would take only what the runtime itself calls.
target_sources(tombola_shared PRIVATE $<TARGET_OBJECTS:tombola_protocol>)
target_link_libraries(tombola_shared PRIVATE tombola)

if(TOMBOLA_INSTALL)
  include(static_library)
  tombola_static_library(tombola)
endif()
