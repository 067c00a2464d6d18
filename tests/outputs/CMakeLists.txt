tombola_test(outputs SOURCES controls_test.cpp outputs_test.cpp LIBRARIES tombola_fake_device)
