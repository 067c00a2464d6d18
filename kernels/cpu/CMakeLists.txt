add_library(tombola_cpu STATIC cpu_draw.cpp)
target_link_libraries(tombola_cpu PUBLIC tombola_history)
