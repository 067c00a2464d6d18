#include "kernels/cpu/sample.hpp"

namespace tombola::kernels {
namespace {

/// How far a bracket extends to either side, in standard deviations of the estimate, plus a few
/// sampled tokens for a crossing near one end.
constexpr double margin_deviations = 2.2;
constexpr double margin_tokens = 4;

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

Sample::Estimate Sample::by_weight(const Query& query, std::uint64_t behind,
                                   Measured& scratch) const {
  scratch.take(tokens_.run(), query);
  const std::uint64_t total = scratch.total();
  const Key centre =
      scratch.select(larger<std::uint64_t>(total - smaller(total, behind / stride_), 1));
  if (centre == no_key) return {};

  scratch.take(tokens_.run(), query);
  std::int32_t place = 0;
  double step = 1;
  double sum = 0;
  double squares = 0;
  for (std::size_t i = 0; i < scratch.keys().size(); ++i) {
    const Key key = scratch.keys()[i];
    const auto amount = static_cast<std::int64_t>(scratch.amounts()[i]);
    if (key == centre) step = static_cast<double>(amount);
    const std::int32_t ahead = key >= centre ? 1 : 0;
    const auto term = static_cast<double>(amount * (1 - ahead));
    place += ahead;
    sum += term;
    squares += term * term;
  }
  // The error in the amount behind, in steps of one sampled token near the crossing.
  const double variance = (squares - sum * sum / tokens_.count) / (step * step);
  return {static_cast<double>(place), clamped(variance, 0., tokens_.count / 4.)};
}

KeyRange Sample::bracket(const Query& query, Crossing crossing, Measured& scratch) const {
  const double place =
      smaller<double>(static_cast<double>(crossing.wanted) / stride_, tokens_.count);
  const Estimate estimate = query.measure == Measure::count
                                ? Estimate{place, place * (1 - place / tokens_.count)}
                                : by_weight(query, crossing.behind, scratch);
  const double margin = margin_deviations * std::sqrt(estimate.variance) + margin_tokens;

  Query counting = query;
  counting.measure = Measure::count;
  const auto key_at = [&](double position) {
    if (position < 1) return no_key;
    scratch.take(tokens_.run(), counting);
    return scratch.select(static_cast<std::uint64_t>(position));
  };
  const Key first = key_at(estimate.place - margin);
  return {first != no_key ? first : nan_key, key_at(estimate.place + margin)};
}

std::int32_t Sample::count_above(Key floor) const {
  const float threshold = value_of(floor);
  std::int32_t count = 0;
  for (std::int32_t i = 0; i < tokens_.count; ++i) count += tokens_.logits[i] >= threshold ? 1 : 0;
  return count * stride_;
}

}  // namespace tombola::kernels
