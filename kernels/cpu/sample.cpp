#include "kernels/cpu/sample.hpp"

namespace tombola::kernels {
namespace {

/// How far a bracket extends to either side, in standard deviations of the estimate.
constexpr double margin_deviations = 2.5;

constexpr std::int32_t min_size = 256;
constexpr std::int32_t max_stride = 128;

}  // namespace

void Sample::reserve(std::int32_t vocabulary_size) {
  tokens_.reserve(2 * min_size + vocabulary_size / max_stride);
}

void Sample::take(const EditedRow& row) {
  stride_ = clamped(row.size() / min_size, 1, max_stride);
  const std::int32_t size = row.size() / stride_;
  for (std::int32_t i = 0; i < size; ++i) {
    // Steps of the golden ratio keep a row with a period from fooling the sample.
    const std::uint64_t phase = static_cast<std::uint32_t>(i) * 0x9E3779B9U;
    const Token token = i * stride_ + static_cast<Token>((phase * stride_) >> 32);
    tokens_.tokens[i] = token;
    tokens_.logits[i] = row.logit(token);
  }
  tokens_.close(size);
}

KeyRange Sample::bracket(const Query& query, Crossing crossing, Measured& scratch) const {
  scratch.take(tokens_.run(), query);
  const auto total = static_cast<double>(scratch.total());
  const auto key_at = [&](double position) {
    const Key key = scratch.select(static_cast<std::uint64_t>(clamped(position, 1., total + 1)));
    scratch.take(tokens_.run(), query);
    return key;
  };

  double position = 0;
  double margin = 0;
  if (query.measure == Measure::count) {
    position = smaller(static_cast<double>(crossing.wanted) / stride_, total);
    margin = margin_deviations * std::sqrt(position * (1 - position / tokens_.count)) + 2;
  } else {
    position = larger(total - static_cast<double>(crossing.behind) / stride_, 0.);
    const Key centre = key_at(position);
    double sum = 0;
    double squares = 0;
    for (std::size_t i = 0; i < scratch.keys().size(); ++i) {
      const std::uint64_t amount = scratch.amounts()[i] * (scratch.keys()[i] <= centre ? 1 : 0);
      const auto term = static_cast<double>(static_cast<std::int64_t>(amount));
      sum += term;
      squares += term * term;
    }
    const double variance = larger(squares - sum * sum / tokens_.count, 0.);
    margin = margin_deviations * std::sqrt(variance) + squares / (sum + 1);
  }
  const Key first = position - margin >= 1 ? key_at(position - margin) : no_key;
  return {first != no_key ? first : nan_key, key_at(position + margin)};
}

std::int32_t Sample::count_above(Key floor) const {
  const float threshold = value_of(floor);
  std::int32_t count = 0;
  for (std::int32_t i = 0; i < tokens_.count; ++i) count += tokens_.logits[i] >= threshold ? 1 : 0;
  return count * stride_;
}

}  // namespace tombola::kernels
