#pragma once

#include "kernels/stages/half.hpp"
#include "kernels/stages/weight.hpp"
#include "tombola/vocabulary.hpp"

namespace tombola::kernels {

/// The distribution that a draft token was drawn from, for rejection sampling. It is given as
/// probabilities, or as logits whose softmax is meant.
struct DraftRow {
  const void* values = nullptr;  ///< In the memory of the logits. Null if there is none.
  DType dtype = DType::f32;
  bool is_logits = false;
  // Logits need these two, which `weigh_draft` finds.
  float top = 0;
  double inverse_mass = 0;  ///< NaN if the row holds a NaN, or bans every token.

  TOMBOLA_SHARED bool given() const { return values != nullptr; }

  TOMBOLA_SHARED float value(Token token) const {
    if (dtype == DType::f32) return static_cast<const float*>(values)[token];
    const std::uint16_t bits = static_cast<const std::uint16_t*>(values)[token];
    return dtype == DType::f16 ? from_f16(bits) : from_bf16(bits);
  }

  TOMBOLA_SHARED std::uint64_t weight(Token token) const {
    return Weigher::make(top, static_cast<float>(log2_e)).weight(smaller(value(token), FLT_MAX));
  }

  TOMBOLA_SHARED float probability(Token token) const {
    if (!is_logits) return static_cast<const float*>(values)[token];
    return static_cast<float>(static_cast<double>(weight(token)) * inverse_mass);
  }
};

/// Completes a row of logits. `fold(term, join)` joins `term(token)` over the vocabulary, starting
/// from 0. Both folds are over integers, so their order does not matter.
template <class Fold>
TOMBOLA_SHARED DraftRow weigh_draft(DraftRow row, const Fold& fold) {
  constexpr std::uint32_t sign = 1U << 31;
  // These integers are ordered as the logits are, with every NaN on top.
  const auto rank = [&](Token token) -> std::uint64_t {
    const float logit = row.value(token);
    const auto bits = same_bits<std::uint32_t>(logit);
    return logit != logit ? ~sign | sign : (bits & sign) != 0 ? ~bits : bits | sign;
  };
  const auto best = static_cast<std::uint32_t>(
      fold(rank, [](std::uint64_t a, std::uint64_t b) { return larger(a, b); }));
  const auto top = same_bits<float>((best & sign) != 0 ? best ^ sign : ~best);
  row.inverse_mass = std::numeric_limits<double>::quiet_NaN();
  if (!(top > -infinity)) return row;
  row.top = smaller(top, FLT_MAX);
  const std::uint64_t mass = fold([&](Token token) { return row.weight(token); },
                                  [](std::uint64_t a, std::uint64_t b) { return a + b; });
  row.inverse_mass = 1 / static_cast<double>(mass);
  return row;
}

/// Completes a row of either kind on this thread.
inline DraftRow weighed(DraftRow row, std::int32_t vocabulary_size) {
  if (!row.is_logits) return row;
  return weigh_draft(row, [&](const auto& term, const auto& join) {
    std::uint64_t total = 0;
    for (Token token = 0; token < vocabulary_size; ++token) total = join(total, term(token));
    return total;
  });
}

}  // namespace tombola::kernels
