tombola_test(runtime
  SOURCES
    actors_test.cpp
    beams_test.cpp
    device_test.cpp
    fake_device.cpp
    modes_test.cpp
    steps_test.cpp
    tokens_test.cpp
    toy.cpp
  LIBRARIES tombola tombola_actors)

# It replaces operator new, so it is a program of its own.
tombola_test(allocation SOURCES allocation_test.cpp toy.cpp LIBRARIES tombola tombola_actors)
