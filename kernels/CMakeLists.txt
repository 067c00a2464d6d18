add_library(tombola_stages STATIC program.cpp)
target_link_libraries(tombola_stages PUBLIC tombola_protocol)

add_subdirectory(history)
add_subdirectory(cpu)
add_subdirectory(cuda)
