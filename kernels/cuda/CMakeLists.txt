add_library(tombola_cuda STATIC no_device.cpp)
target_link_libraries(tombola_cuda PUBLIC tombola_stages)
