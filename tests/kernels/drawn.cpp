#include "tests/kernels/drawn.hpp"

#include <bit>
#include <cstdlib>

#include "kernels/stages/draw.hpp"
#include "tests/kernels/literal_row.hpp"

namespace tombola::testing {
namespace {

template <class Draw>
Drawn record(const Prepared& prepared, const Draw& draw_with) {
  Drawn drawn;
  drawn.top.resize(std::max(prepared.input.program.top_logprobs, 0));
  drawn.probabilities.assign(prepared.row.vocabulary_size, -1);
  kernels::DrawInput input = prepared.input;
  input.probabilities = drawn.probabilities.data();
  drawn.result = draw_with(input, drawn.top.data());
  drawn.top.resize(drawn.result.top_count);
  return drawn;
}

}  // namespace

std::uint64_t Drawn::digest() const {
  std::uint64_t hash = 0;
  const auto mix = [&](auto... words) {
    ((hash = std::rotl((hash + std::bit_cast<std::uint32_t>(words)) * 0x9E3779B97F4A7C15, 29)),
     ...);
  };
  mix(static_cast<int>(result.code), static_cast<int>(result.accepted), result.token,
      result.logprob, result.rank, result.steering.mirostat_mu, result.steering.adaptive_mean);
  for (const TokenLogprob& entry : top) mix(entry.token, entry.logprob);
  for (const float probability : probabilities) mix(probability);
  return hash;
}

Drawn draw(kernels::CpuBackend& backend, const Prepared& prepared) {
  return record(prepared, [&](const kernels::DrawInput& input, TokenLogprob* top) {
    return backend.draw(prepared.row, input, top);
  });
}

Drawn draw_literally(const Prepared& prepared) {
  return record(prepared, [&](const kernels::DrawInput& input, TokenLogprob* top) {
    LiteralRow row(prepared.row);
    return kernels::draw(row, input, top);
  });
}

std::uint64_t case_count(std::uint64_t usual) {
  const char* scale = std::getenv("TOMBOLA_TEST_SCALE");
  return scale != nullptr ? usual * std::stoull(scale) : usual;
}

}  // namespace tombola::testing
