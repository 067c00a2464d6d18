tombola_test(history
  SOURCES controls_test.cpp edits_test.cpp growth_test.cpp state_test.cpp text_test.cpp work_test.cpp
  LIBRARIES tombola_sequence)
