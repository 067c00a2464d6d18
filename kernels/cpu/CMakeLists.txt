find_package(hwy 1.0.3 REQUIRED)

add_library(tombola_cpu STATIC
  cpu_draw.cpp edited_row.cpp isa.cpp measured.cpp sample.cpp scalar_routines.cpp
  searched_row.cpp searched_row_draws.cpp shortlist.cpp vector_routines.cpp)
target_link_libraries(tombola_cpu PUBLIC tombola_history PRIVATE hwy::hwy)
