tombola_test(history
  SOURCES edits_test.cpp growth_test.cpp text_test.cpp
  LIBRARIES tombola_history)
