tombola_test(bench SOURCES bench_test.cpp LIBRARIES tombola_bench)
