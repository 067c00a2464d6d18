find_package(Boost 1.74 REQUIRED CONFIG)

add_library(tombola_sequence STATIC
  admission.cpp beam_choice.cpp beam_scores.cpp beam_search.cpp constraint.cpp cpu_row.cpp row.cpp sequence.cpp
  snapshot.cpp)
target_link_libraries(tombola_sequence PUBLIC tombola_cpu PRIVATE Boost::headers)
