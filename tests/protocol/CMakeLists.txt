tombola_test(protocol SOURCES overlaps_test.cpp params_test.cpp records_test.cpp LIBRARIES tombola_sequence)
