target_sources(tombola-cli PRIVATE progress.cpp report.cpp requests.cpp simulate.cpp)
target_link_libraries(tombola-cli PRIVATE tombola tombola_simulated)
