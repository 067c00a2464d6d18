#include "tests/kernels/drawn.hpp"

#include <bit>
#include <cstdlib>

#include "kernels/stages/draw.hpp"
#include "protocol/mask.hpp"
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
  if (const std::int32_t size = prepared.row.vocabulary_size; input.program.return_entropy) {
    drawn.mask.assign(mask_words(size), -1);
    drawn.named = {size - 1, 0, size / 2, input.token};
    drawn.named_logprobs.resize(drawn.named.size());
    input.outputs = {.logprob = &drawn.processed_logprob,
                     .mask = drawn.mask.data(),
                     .named_tokens = drawn.named.data(),
                     .named_logprobs = drawn.named_logprobs.data(),
                     .named_count = static_cast<std::int32_t>(drawn.named.size())};
  }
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
  mix(result.entropy, processed_logprob);
  for (const std::int32_t word : mask) mix(word);
  for (const float logprob : named_logprobs) mix(logprob);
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
