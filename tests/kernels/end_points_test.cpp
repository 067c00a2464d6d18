#include "tests/kernels/end_points.hpp"

#include <deque>

#include "tests/support/catch.hpp"

namespace tombola::testing {
namespace {

TEST_CASE("no instruction set draws a banned token with all random bits 0 or all 1") {
  const auto isas = kernels::supported_isas();
  std::deque<kernels::CpuBackend> backends(isas.begin(), isas.end());
  for (const std::int32_t size : end_point_sizes) {
    for (const auto& [example, banned, label] : end_point_cases(size)) {
      Prepared prepared(example);
      for (const std::uint64_t bits : end_point_bits) {
        prepared.input.random = {bits, bits, bits, bits};
        for (std::size_t isa = 0; isa < isas.size(); ++isa) {
          INFO(label << ", bits " << bits << ", " << name(isas[isa]));
          for (const bool gumbel : {false, true}) {
            prepared.input.program.gumbel = gumbel;
            const kernels::DrawResult result = backends[isa].draw(prepared.row, prepared.input, {});
            REQUIRE(result.code == Code::ok);
            REQUIRE_FALSE(banned.at(result.token));
          }
        }
      }
    }
  }
}

}  // namespace
}  // namespace tombola::testing
