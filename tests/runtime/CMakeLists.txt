add_library(tombola_fake_device STATIC fake_device.cpp toy.cpp)
target_link_libraries(tombola_fake_device PUBLIC tombola tombola_actors)

tombola_test(runtime
  SOURCES
    actors_test.cpp
    beams_test.cpp
    device_test.cpp
    isolation_test.cpp
    modes_test.cpp
    stalls_test.cpp
    steps_test.cpp
    tokens_test.cpp
  LIBRARIES tombola_fake_device)

# It replaces operator new, so it is a program of its own.
tombola_test(allocation SOURCES allocation_test.cpp LIBRARIES tombola_fake_device)
