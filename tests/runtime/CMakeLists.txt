add_library(tombola_fake_device STATIC fake_device.cpp toy.cpp)
target_link_libraries(tombola_fake_device PUBLIC tombola tombola_actors)

add_library(tombola_array_steps STATIC array_data.cpp mixed_steps.cpp)
target_link_libraries(tombola_array_steps PUBLIC tombola_fake_device tombola_random_cases)
tombola_test(arrays SOURCES array_step_test.cpp LIBRARIES tombola_array_steps)

tombola_test(runtime
  SOURCES
    actors_test.cpp
    beams_test.cpp
    device_test.cpp
    heavy_slots_test.cpp
    isolation_test.cpp
    modes_test.cpp
    stalls_test.cpp
    steps_test.cpp
    tokens_test.cpp
  LIBRARIES tombola_fake_device tombola_random_cases)

# It replaces operator new, so it is a program of its own.
tombola_test(allocation SOURCES allocation_test.cpp LIBRARIES tombola_fake_device)
