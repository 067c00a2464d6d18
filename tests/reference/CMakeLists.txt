add_library(tombola_reference STATIC edits.cpp race.cpp stages.cpp)
target_link_libraries(tombola_reference PUBLIC tombola_protocol)
