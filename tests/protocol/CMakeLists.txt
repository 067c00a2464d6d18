find_package(nlohmann_json 3.10 REQUIRED)

tombola_test(protocol
  SOURCES clients_test.cpp overlaps_test.cpp params_test.cpp records_test.cpp
  LIBRARIES tombola_sequence nlohmann_json::nlohmann_json)
