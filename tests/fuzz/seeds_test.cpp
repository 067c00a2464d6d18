#include "tests/fuzz/targets.hpp"
#include "tests/support/catch.hpp"

namespace tombola::fuzz {
namespace {

TEST_CASE("every fuzz target holds on its seeds, and most of them reach a draw") {
  for (const Target& target : targets) {
    const Seeds seeds = target.seeds();
    std::size_t drew = 0;
    for (std::size_t number = 0; number < seeds.size(); ++number) {
      CAPTURE(target.name, number);
      CHECK_NOTHROW(drew += target.run(seeds[number]));
    }
    CAPTURE(target.name);
    CHECK(drew > seeds.size() / 2);
  }
}

}  // namespace
}  // namespace tombola::fuzz
