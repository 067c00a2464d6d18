#define LOAD_ELEMENTS 4
#include "bench/gpu/flashinfer/widest_loads.cuh"
//
#include <flashinfer/sampling.cuh>

#include "bench/gpu/flashinfer/calls.hpp"

namespace tombola::bench::flashinfer_calls {
namespace {

namespace peer = flashinfer::sampling;

constexpr bool deterministic = false;  // The faster scan.
constexpr bool dependent_launch = true;
constexpr std::uint32_t seed_per_row = 1;

float* floats(const Rows& rows) { return static_cast<float*>(rows.data); }

}  // namespace

cudaError_t softmax(const Rows& logits, float* temperatures, float* probabilities) {
  // It keeps its partial sums in the output, and ignores the work space.
  return peer::OnlineSoftmax<float>(floats(logits), probabilities, logits.count, logits.length,
                                    temperatures, 1, nullptr, 0, dependent_launch, logits.stream);
}

cudaError_t draw_gumbel(const Rows& logits, const Draw& draw) {
  return peer::SamplingFromLogits<float, int>(floats(logits), draw.tokens, nullptr, logits.count,
                                              logits.length, deterministic, draw.seeds, 0, nullptr,
                                              0, logits.stream, seed_per_row);
}

cudaError_t draw_plain(const Rows& probabilities, const Draw& draw) {
  return peer::SamplingFromProb<float, int>(floats(probabilities), draw.tokens, draw.valid, nullptr,
                                            probabilities.count, probabilities.length,
                                            deterministic, draw.seeds, 0, nullptr, 0,
                                            probabilities.stream, seed_per_row);
}

cudaError_t draw_top_p(const Rows& probabilities, float* top_p, const Draw& draw) {
  return peer::TopPSamplingFromProb<float, int>(floats(probabilities), draw.tokens, draw.valid,
                                                nullptr, top_p, probabilities.count, 1,
                                                probabilities.length, deterministic, draw.seeds, 0,
                                                nullptr, 0, probabilities.stream, seed_per_row);
}

cudaError_t draw_min_p(const Rows& probabilities, float* min_p, const Draw& draw) {
  return peer::MinPSamplingFromProb<float, int>(floats(probabilities), min_p, draw.tokens,
                                                draw.valid, nullptr, probabilities.count, 0,
                                                probabilities.length, deterministic, draw.seeds, 0,
                                                nullptr, 0, probabilities.stream, seed_per_row);
}

}  // namespace tombola::bench::flashinfer_calls
