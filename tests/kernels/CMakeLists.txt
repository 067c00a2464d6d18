add_library(tombola_drawn STATIC drawn.cpp)
target_link_libraries(tombola_drawn PUBLIC tombola_random_cases)

add_library(tombola_end_points STATIC end_points.cpp)
target_link_libraries(tombola_end_points PUBLIC tombola_random_cases)
tombola_test(end-points SOURCES end_points_test.cpp LIBRARIES tombola_end_points)

tombola_test(kernels
  SOURCES agreement_test.cpp draw_test.cpp memory_test.cpp race_test.cpp reference_test.cpp
  LIBRARIES tombola_drawn tombola_reference)

# For tools/check_neon.sh.
add_executable(print-draws print_draws.cpp)
target_link_libraries(print-draws PRIVATE tombola_drawn)
