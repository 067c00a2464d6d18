tombola_test(history
  SOURCES edits_test.cpp growth_test.cpp state_test.cpp text_test.cpp work_test.cpp
  LIBRARIES tombola_sequence)
