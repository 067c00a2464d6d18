tombola_test(protocol SOURCES params_test.cpp)
