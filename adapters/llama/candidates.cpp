// Highway compiles this file once for each instruction set.

#include "adapters/llama/candidates.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <string>
#include <utility>

#include "protocol/failure.hpp"

#undef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "adapters/llama/candidates.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tombola::llama::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Ints = hn::ScalableTag<std::int32_t>;

/// Picks one field of as many candidates as a vector has lanes, out of the three vectors that hold
/// them. The lane count is no multiple of three, so the three never have the field in the same
/// lane, and two blends gather it.
template <std::size_t Offset>
struct Field {
  static constexpr std::size_t lanes = hn::MaxLanes(Ints());

  HWY_INLINE Field() {
    std::array<std::int32_t, lanes> source{};
    for (std::size_t candidate = 0; candidate < lanes; ++candidate) {
      const std::size_t word = 3 * candidate + Offset / sizeof(std::int32_t);
      source[word % lanes] = static_cast<std::int32_t>(word / lanes);
      candidate_in[word % lanes] = static_cast<std::int32_t>(candidate);
      lane_of[candidate] = static_cast<std::int32_t>(word % lanes);
    }
    from_second = hn::Eq(hn::LoadU(Ints(), source.data()), hn::Set(Ints(), 1));
    from_third = hn::Eq(hn::LoadU(Ints(), source.data()), hn::Set(Ints(), 2));
  }

  HWY_INLINE hn::Vec<Ints> blend(hn::Vec<Ints> first, hn::Vec<Ints> second,
                                 hn::Vec<Ints> third) const {
    return hn::IfThenElse(from_third, third, hn::IfThenElse(from_second, second, first));
  }

  std::array<std::int32_t, lanes> candidate_in{};
  std::array<std::int32_t, lanes> lane_of{};
  hn::Mask<Ints> from_second;
  hn::Mask<Ints> from_third;
};

/// Copies whole vectors of logits while the candidates are in the order of their tokens, and
/// returns how many that is.
std::size_t copy_in_order(const llama_token_data* candidates, std::size_t count, float* row) {
  static_assert(sizeof(llama_token_data) == 3 * sizeof(std::int32_t));
  const Ints ints;
  const hn::RebindToFloat<Ints> floats;
  const Field<offsetof(llama_token_data, id)> ids;
  const Field<offsetof(llama_token_data, logit)> logits;
  const auto into_order = hn::SetTableIndices(ints, logits.lane_of.data());
  const std::size_t lanes = hn::Lanes(ints);
  const auto stride = hn::Set(ints, static_cast<std::int32_t>(lanes));
  auto expected = hn::LoadU(ints, ids.candidate_in.data());
  std::size_t done = 0;
  for (; done + lanes <= count; done += lanes, expected = hn::Add(expected, stride)) {
    const auto* const words = reinterpret_cast<const std::int32_t*>(candidates + done);
    const auto first = hn::LoadU(ints, words);
    const auto second = hn::LoadU(ints, words + lanes);
    const auto third = hn::LoadU(ints, words + 2 * lanes);
    if (!hn::AllTrue(ints, hn::Eq(ids.blend(first, second, third), expected))) break;
    const auto ordered = hn::TableLookupLanes(logits.blend(first, second, third), into_order);
    hn::StoreU(hn::BitCast(floats, ordered), floats, row + done);
  }
  return done;
}

/// For `Layout::by_token`. Survivors are usually few, so it skips zeros several vectors at a time.
std::size_t keep_in_order(llama_token_data* candidates, std::size_t count,
                          const float* probabilities) {
  const hn::ScalableTag<float> floats;
  const std::size_t lanes = hn::Lanes(floats);
  const std::size_t group = 4 * lanes;
  std::size_t kept = 0;
  for (std::size_t first = 0; first < count; first += group) {
    if (first + group <= count) {
      const auto at = [&](std::size_t i) {
        return hn::LoadU(floats, probabilities + first + i * lanes);
      };
      const auto any = hn::Or(hn::Or(at(0), at(1)), hn::Or(at(2), at(3)));
      if (hn::AllTrue(floats, hn::Eq(any, hn::Zero(floats)))) continue;
    }
    for (std::size_t i = first; i < std::min(first + group, count); ++i) {
      if (probabilities[i] == 0) continue;
      candidates[kept++] = {candidates[i].id, candidates[i].logit, probabilities[i]};
    }
  }
  return kept;
}

}  // namespace tombola::llama::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tombola::llama {

HWY_EXPORT(copy_in_order);
HWY_EXPORT(keep_in_order);

Result<Layout> copy_to_row(const llama_token_data_array& candidates, std::span<float> row) {
  const std::size_t done = HWY_DYNAMIC_DISPATCH(copy_in_order)(
      candidates.data, std::min(candidates.size, row.size()), row.data());
  std::ranges::fill(row.subspan(done), masked);
  Layout layout = Layout::by_token;
  for (std::size_t i = done; i < candidates.size; ++i) {
    const llama_token_data& candidate = candidates.data[i];
    if (candidate.id < 0 || candidate.id >= std::ssize(row)) {
      return invalid("candidates: " + std::to_string(candidate.id) + " is outside the vocabulary");
    }
    if (std::cmp_not_equal(candidate.id, i)) layout = Layout::any;
    row[candidate.id] = candidate.logit;
  }
  return layout;
}

void keep_survivors(llama_token_data_array& candidates, Layout layout,
                    std::span<const float> probabilities) {
  if (layout == Layout::by_token) {
    candidates.size =
        HWY_DYNAMIC_DISPATCH(keep_in_order)(candidates.data, candidates.size, probabilities.data());
    return;
  }
  std::size_t kept = 0;
  for (llama_token_data candidate : std::span(candidates.data, candidates.size)) {
    candidate.p = probabilities[candidate.id];
    if (candidate.p != 0) candidates.data[kept++] = candidate;
  }
  candidates.size = kept;
}

llama_token_data* find(const llama_token_data_array& candidates, Token token) {
  const std::span all(candidates.data, candidates.size);
  if (token < std::ssize(all) && all[token].id == token) return &all[token];
  const auto found = std::ranges::find(all, token, &llama_token_data::id);
  return found == all.end() ? nullptr : &*found;
}

void select(llama_token_data_array& candidates, llama_token_data& choice) {
  std::swap(candidates.data[0], choice);
  candidates.selected = 0;
  candidates.sorted = candidates.size == 1;
}

void select_alone(llama_token_data_array& candidates, llama_token_data& choice) {
  choice.p = 1;
  candidates.size = 1;
  select(candidates, choice);
}

}  // namespace tombola::llama
#endif
