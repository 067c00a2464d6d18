// Prints the token and a digest of the whole result for many random cases, so that two machines or
// two builds can be compared with diff.

#include <algorithm>
#include <iostream>

#include "tests/kernels/drawn.hpp"

int main(int argc, char** argv) {
  using namespace tombola;
  const auto isas = kernels::supported_isas();
  const auto isa = std::ranges::find_if(
      isas, [&](kernels::Isa known) { return argc == 2 && name(known) == argv[1]; });
  if (isa == isas.end()) {
    std::cerr << "usage: print-draws ISA, where ISA is one of:";
    for (const kernels::Isa known : isas) std::cerr << ' ' << name(known);
    std::cerr << '\n';
    return 2;
  }
  kernels::CpuBackend backend(*isa);
  for (std::uint64_t seed = 0; seed < testing::case_count(3000); ++seed) {
    auto options = seed % 100 == 0 ? testing::CaseOptions{20'000, 150'000} : testing::CaseOptions{};
    options.host_only = true;
    const testing::Case example = testing::random_case(seed, options);
    const testing::Prepared prepared(example, seed % 5 * size_in_bytes(example.dtype));
    const testing::Drawn drawn = testing::draw(backend, prepared);
    std::cout << seed << ' ' << drawn.result.token << ' ' << drawn.digest() << '\n';
  }
}
