#include "tests/golden/model.hpp"

#include <array>
#include <bit>

#include "kernels/stages/half.hpp"

namespace tombola::testing::golden {
namespace {

/// Logits fall by this much when the rank doubles.
constexpr std::array<float, Model::rows> slopes{1.5, 0.875, 1, 0.75, 2, 1.25, 0.8125, 1, 0.5, 3, 1};

/// Straight between the powers of two. It is exact, so no mathematical library has a say.
float rough_log2(std::int64_t value) {
  const auto bits = std::bit_cast<std::int32_t>(static_cast<float>(value));
  return static_cast<float>((bits - std::bit_cast<std::int32_t>(1.F)) >> 13) / 1024;
}

std::vector<float> make_row(std::int32_t size, std::int32_t row) {
  constexpr std::int32_t low = Model::low_favourites;
  const auto at_rank = [&](std::int64_t rank) { return 6 - slopes[row] * rough_log2(rank); };
  std::vector<float> values(size);
  for (std::int64_t token = 0; token < size; ++token) {
    values[token] = at_rank(2 * low + 1 + (token * 7919 + row * 104'729) % size);
  }
  for (std::int32_t place = 0; place < low; ++place) {
    values[(5 * place + 7 * row + 1) % low] = at_rank(2 * place + 1);
    values[size - 1 - (place + row) % low * (size / (low + 1))] = at_rank(2 * place + 2);
  }
  return values;
}

}  // namespace

Model::Model(std::int32_t size, DType type)
    : vocabulary{.size = size, .end_tokens = {low_favourites}},
      dtype(type),
      logits(std::size_t{rows} * size * size_in_bytes(type)) {
  for (Token token = 0; token < size; ++token) {
    vocabulary.text.emplace_back(1, static_cast<char>('a' + token % 26));
  }
  std::ptrdiff_t stored = 0;
  for (std::int32_t row = 0; row < rows; ++row) {
    for (const float value : make_row(size, row)) {
      kernels::store_logit(logits.data(), dtype, stored++, value);
    }
  }
  for (std::int32_t i = 0; i < longest_draft * size; ++i) {
    draft_probabilities.push_back(i % size < low_favourites ? 1.F / low_favourites : 0);
  }
}

std::size_t Model::row_offset_bytes(Token last) const {
  return last % rows * (logits.size() / rows);
}

const std::vector<Model>& models() {
  static const std::vector<Model> all{
      {300, DType::f32}, {32'003, DType::f16}, {50'257, DType::f32}, {128'256, DType::bf16}};
  return all;
}

}  // namespace tombola::testing::golden
