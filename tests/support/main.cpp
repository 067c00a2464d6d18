// Catch2 v2 is a header alone, so its runner is compiled here, once.
#define CATCH_CONFIG_MAIN
#include <catch2/catch.hpp>
