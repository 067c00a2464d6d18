# Both APIs are reached through the shared library, as a host reaches them.
tombola_test(c-api
  SOURCES array_step_test.cpp contract_test.cpp outputs_test.cpp parser_test.cpp tokens_test.cpp
  LIBRARIES tombola::tombola tombola_simulated)
