tombola_test(protocol SOURCES params_test.cpp records_test.cpp LIBRARIES tombola_sequence)
