// Highway compiles this file once for each instruction set.

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <type_traits>

#include "kernels/cpu/routines.hpp"

#define HWY_COMPILE_ALL_ATTAINABLE
#undef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/vector_routines.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// Newer versions of Highway tell NEON with and without AES apart. The plainer one will do.
#ifdef HWY_NEON_WITHOUT_AES
#define TOMBOLA_NEON HWY_NEON_WITHOUT_AES
#define TOMBOLA_CHOOSE_NEON HWY_CHOOSE_NEON_WITHOUT_AES
#else
#define TOMBOLA_NEON HWY_NEON
#define TOMBOLA_CHOOSE_NEON HWY_CHOOSE_NEON
#endif

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3 || HWY_TARGET == TOMBOLA_NEON

#include "kernels/cpu/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tombola::kernels::HWY_NAMESPACE {
namespace {

static_assert(HWY_NATIVE_FMA, "a weight depends on fused multiply-adds");

constexpr int cache_line_bytes = 64;
constexpr int word_bits = 64;

template <DType dtype>
HWY_INLINE bool holds_nan(const Blocks& blocks) {
  for (std::int32_t i = 0; i < blocks.count * block_size; i += lanes) {
    if (!hn::AllFalse(df, hn::IsNaN(load<dtype>(blocks.data, i)))) return true;
  }
  return false;
}

/// The block's maximum, in every lane. It also adds the logits to `canary`: a sum takes one
/// instruction a vector and keeps any NaN.
template <DType dtype>
HWY_INLINE Floats block_maximum(const void* logits, std::int32_t begin, Floats& canary) {
  Floats maximum = splat(-infinity);
#pragma GCC unroll 16
  for (int i = 0; i < block_size; i += 4 * lanes) {
    const Floats a = load<dtype>(logits, begin + i);
    const Floats b = load<dtype>(logits, begin + i + lanes);
    const Floats c = load<dtype>(logits, begin + i + 2 * lanes);
    const Floats d = load<dtype>(logits, begin + i + 3 * lanes);
    maximum = hn::Max(maximum, hn::Max(hn::Max(a, b), hn::Max(c, d)));
    canary = hn::Add(canary, hn::Add(hn::Add(a, b), hn::Add(c, d)));
  }
  return hn::MaxOfLanes(df, maximum);
}

/// Fetches the block at `later` meanwhile, so that reading it overlaps with the arithmetic.
template <DType dtype>
HWY_INLINE std::uint64_t block_sum(const void* logits, std::int32_t begin, std::int32_t later,
                                   const WeigherLanes& weigher) {
  constexpr auto width = static_cast<std::ptrdiff_t>(size_in_bytes(dtype));
  constexpr int step = cache_line_bytes / width;
  SplitLanes sum = SplitLanes::zero();
  for (int line = 0; line < block_size; line += step) {
    __builtin_prefetch(static_cast<const std::byte*>(logits) + (later + line) * width);
    for (int i = 0; i < step; i += lanes) {
      sum.add(weigher.weight(load<dtype>(logits, begin + line + i)));
    }
  }
  return sum.total(block_size);
}

template <DType dtype>
float scan_as(const Blocks& blocks, float scale, float* maxima, std::uint64_t* sums) {
  const void* const logits = blocks.data;
  const std::int32_t count = blocks.count;
  Floats canary = hn::Zero(df);
  Floats largest = splat(-infinity);
  WeigherLanes weigher = WeigherLanes::of(scale == 0 ? Weigher{} : Weigher::make(0, scale));
  // The maxima run one block ahead of the sums, which hides the latency of their reduction.
  for (std::int32_t block = 0; block <= count; ++block) {
    if (block < count) {
      const Floats maximum = block_maximum<dtype>(logits, block * block_size, canary);
      maxima[block] = hn::GetLane(maximum);
      largest = hn::Max(largest, maximum);
    }
    if (scale == 0 || block == 0) continue;
    weigher.top = splat(block_top(maxima[block - 1]));
    sums[block - 1] = block_sum<dtype>(logits, (block - 1) * block_size,
                                       smaller(block + 2, count - 1) * block_size, weigher);
  }
  // Infinities of both signs also add up to a NaN.
  if (!hn::AllFalse(df, hn::IsNaN(canary)) && holds_nan<dtype>(blocks)) {
    return std::numeric_limits<float>::quiet_NaN();
  }
  return hn::GetLane(largest);
}

float scan(const Blocks& blocks, float scale, float* maxima, std::uint64_t* sums) {
  if (blocks.dtype == DType::f32) return scan_as<DType::f32>(blocks, scale, maxima, sums);
  if (blocks.dtype == DType::f16) return scan_as<DType::f16>(blocks, scale, maxima, sums);
  return scan_as<DType::bf16>(blocks, scale, maxima, sums);
}

template <DType dtype>
bool widen_as(const void* block, const std::uint32_t* mask, float* out) {
  const auto lane_bits = hn::Shl(hn::Set(du, 1U), hn::Iota(du, 0));
  auto nans = hn::FirstN(df, 0);
  for (int i = 0; i < block_size; i += lanes) {
    Floats logits = load<dtype>(block, i);
    nans = hn::Or(nans, hn::IsNaN(logits));
    logits = hn::Min(logits, splat(FLT_MAX));
    if (mask != nullptr) {
      const auto allowed = hn::TestBit(hn::Set(du, mask[i / 32] >> (i % 32)), lane_bits);
      logits = hn::IfThenElse(hn::RebindMask(df, allowed), logits, splat(-infinity));
    }
    hn::StoreU(logits, df, out + i);
  }
  return hn::AllFalse(df, nans);
}

bool widen(const void* block, DType dtype, const std::uint32_t* mask, float* out) {
  if (dtype == DType::f32) return widen_as<DType::f32>(block, mask, out);
  if (dtype == DType::f16) return widen_as<DType::f16>(block, mask, out);
  return widen_as<DType::bf16>(block, mask, out);
}

/// Appends `base` plus the position of each set bit.
HWY_INLINE Token* list_bits(std::uint64_t bits, Token base, Token* out) {
  Token* const end = out + std::popcount(bits);
  // Four at a time, wanted or not, which makes the branch predictable on a sparse row.
  do {
    for (int i = 0; i < 4; ++i) {
      *out++ = base + std::countr_zero(bits);
      bits &= bits - 1;
    }
  } while (bits != 0);
  return end;
}

std::int32_t find(const float* block, Token base, float threshold, Token* out) {
  Token* end = out;
  for (int word = 0; word < block_size; word += word_bits) {
    std::uint64_t bits = 0;
#pragma GCC unroll 16
    for (int i = 0; i < word_bits; i += lanes) {
      const auto reached = hn::Ge(hn::LoadU(df, block + word + i), splat(threshold));
      bits |= bits_of(hn::RebindMask(di, reached)) << i;
    }
    end = list_bits(bits, base + word, end);
  }
  return static_cast<std::int32_t>(end - out);
}

HWY_INLINE std::int32_t padded(std::int32_t count) { return (count + lanes - 1) / lanes * lanes; }

Form form_of(const Query& query) {
  const bool plain =
      query.order == Order::rank && query.window.first == nan_key && query.window.last == no_key;
  if (plain && query.measure == Measure::count) return Form::counted;
  return plain && query.measure == Measure::weight ? Form::weighed : Form::any;
}

bool has_draft(const Query& query) {
  return query.measure == Measure::reweighted && query.draft != nullptr;
}

template <Form form>
void measure_as(Run run, const Query& query, Key* keys, std::uint64_t* amounts) {
  const QueryLanes<form> view(query);
  for (std::int32_t i = 0; i < run.count; i += lanes) {
    const Placed placed = view.place(run, i);
    store_words(hn::IfThenElseZero(placed.contained, hn::Not(placed.tokens)),
                hn::IfThenElseZero(placed.contained, hn::Xor(placed.values, splat(INT32_MIN))),
                keys + i);
    store_rounded(view.amount(placed.logits).only(placed.contained), amounts + i);
  }
}

void measure(const Run& run, const Query& query, Key* keys, std::uint64_t* amounts) {
  switch (form_of(query)) {
    case Form::counted: measure_as<Form::counted>(run, query, keys, amounts); break;
    case Form::weighed: measure_as<Form::weighed>(run, query, keys, amounts); break;
    case Form::any: measure_as<Form::any>(run, query, keys, amounts); break;
  }
  if (!has_draft(query)) return;
  for (std::int32_t i = 0; i < run.count; ++i) {
    if (keys[i] != no_key) amounts[i] = query.less_draft(amounts[i], run.token(i));
  }
}

template <Form form>
void sum_as(std::span<const Run> runs, const Query& query, std::uint64_t* amounts) {
  const QueryLanes<form> view(query);
  for (const Run run : runs) {
    SplitLanes sum = SplitLanes::zero();
    for (std::int32_t i = 0; i < run.count; i += lanes) {
      const Placed placed = view.place(run, i);
      sum.add(view.amount(placed.logits).only(placed.contained));
    }
    *amounts++ = sum.total(padded(run.count));
  }
}

void sum_with_draft(std::span<const Run> runs, const Query& query, std::uint64_t* amounts) {
  std::array<Key, block_size> keys{};
  std::array<std::uint64_t, block_size> terms{};
  for (const Run& run : runs) {
    measure(run, query, keys.data(), terms.data());
    *amounts++ = std::reduce(terms.begin(), terms.begin() + run.count);
  }
}

void sum(std::span<const Run> runs, const Query& query, std::uint64_t* amounts) {
  Query by_rank = query;
  if (query.window.first == nan_key && query.window.last == no_key) by_rank.order = Order::rank;
  if (has_draft(query)) {
    sum_with_draft(runs, by_rank, amounts);
  } else if (form_of(by_rank) == Form::weighed) {
    sum_as<Form::weighed>(runs, by_rank, amounts);
  } else {
    sum_as<Form::any>(runs, by_rank, amounts);
  }
}

/// The first and the last order key that each lane has seen. Tokens come in id order.
struct Extremes {
  Ints first_values;
  Ints first_tokens;
  Ints last_values;
  Ints last_tokens;

  HWY_INLINE void see(const Placed& placed) {
    const Flags earlier = hn::And(placed.contained, hn::Gt(placed.values, first_values));
    first_values = hn::IfThenElse(earlier, placed.values, first_values);
    first_tokens = hn::IfThenElse(earlier, placed.tokens, first_tokens);
    const Flags later = hn::AndNot(hn::Gt(placed.values, last_values), placed.contained);
    last_values = hn::IfThenElse(later, placed.values, last_values);
    last_tokens = hn::IfThenElse(later, placed.tokens, last_tokens);
  }
};

template <Form form>
Totals totals_as(std::span<const Run> runs, const Query& query) {
  const QueryLanes<form> view(query);
  Totals result;
  // These are the halves of `no_key` and `nan_key`.
  Extremes extremes{splat(INT32_MIN), splat(-1), splat(INT32_MAX), splat(0)};
  Ints count = hn::Zero(di);
  for (const Run run : runs) {
    SplitLanes amount = SplitLanes::zero();
    SplitLanes moment = SplitLanes::zero();
    for (std::int32_t i = 0; i < run.count; i += lanes) {
      const Placed placed = view.place(run, i);
      amount.add(view.amount(placed.logits).only(placed.contained));
      if (form == Form::any) moment.add(view.moment(placed.logits).only(placed.contained));
      count = hn::Sub(count, hn::VecFromMask(di, placed.contained));
      extremes.see(placed);
    }
    result.amount += amount.total(padded(run.count));
    if (form == Form::any) result.moment += moment.total(padded(run.count));
  }
  result.count = static_cast<std::int32_t>(sum_of(count));
  std::array<Key, lanes> keys{};
  store_keys(extremes.first_values, extremes.first_tokens, keys.data());
  result.first = *std::max_element(keys.begin(), keys.end());
  store_keys(extremes.last_values, extremes.last_tokens, keys.data());
  result.last = *std::min_element(keys.begin(), keys.end());
  return result;
}

Totals totals(std::span<const Run> runs, const Query& query) {
  if (has_draft(query)) return scalar_routines().totals(runs, query);
  const Form form = form_of(query);
  if (form == Form::counted) return totals_as<Form::counted>(runs, query);
  if (form == Form::weighed) return totals_as<Form::weighed>(runs, query);
  return totals_as<Form::any>(runs, query);
}

template <Form form>
Split split_as(std::span<const Run> runs, const Query& query, KeyRange bracket, Token* out) {
  const QueryLanes<form> view(query);
  const Bound before_bracket = Bound::above(bracket.first);
  const Bound last_in_bracket = Bound::at(bracket.last);
  std::uint64_t amount_ahead = 0;
  Token* end = out;
  for (const Run run : runs) {
    SplitLanes sum = SplitLanes::zero();
    std::array<std::uint64_t, block_size / word_bits> words{};
    for (std::int32_t i = 0; i < run.count; i += lanes) {
      const Placed placed = view.place(run, i);
      const Flags ahead = before_bracket.reached_by(placed.values, placed.tokens);
      const Flags reached = last_in_bracket.reached_by(placed.values, placed.tokens);
      sum.add(view.amount(placed.logits).only(hn::And(ahead, placed.contained)));
      const Flags within = hn::And(hn::AndNot(ahead, reached), placed.contained);
      if constexpr (lanes >= 8) {
        hn::StoreMaskBits(di, within, reinterpret_cast<std::uint8_t*>(words.data()) + (i >> 3));
      } else {
        words[i / word_bits] |= bits_of(within) << (i % word_bits);
      }
    }
    amount_ahead += sum.total(padded(run.count));
    Token* const begin = end;
    for (int word = 0; word < block_size / word_bits; ++word) {
      end = list_bits(words[word], word * word_bits, end);
    }
    for (Token* token = begin; token != end; ++token) *token = run.token(*token);
  }
  return {amount_ahead, static_cast<std::int32_t>(end - out)};
}

Split split(std::span<const Run> runs, const Query& query, KeyRange bracket, Token* out) {
  if (has_draft(query)) return scalar_routines().split(runs, query, bracket, out);
  const Form form = form_of(query);
  if (form == Form::counted) return split_as<Form::counted>(runs, query, bracket, out);
  if (form == Form::weighed) return split_as<Form::weighed>(runs, query, bracket, out);
  return split_as<Form::any>(runs, query, bracket, out);
}

}  // namespace

const Routines* routines() {
  static constexpr Routines table{scan, widen, find, measure, sum, totals, split};
  return &table;
}

}  // namespace tombola::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

#if HWY_ONCE
namespace tombola::kernels {

const Routines* vector_routines(Isa isa) {
  const auto if_supported = [](std::int64_t target, const Routines* (*routines)()) {
    return routines != nullptr && (hwy::SupportedTargets() & target) != 0 ? routines() : nullptr;
  };
  static const std::array<const Routines*, 4> by_isa{
      nullptr, if_supported(TOMBOLA_NEON, TOMBOLA_CHOOSE_NEON(routines)),
      if_supported(HWY_AVX2, HWY_CHOOSE_AVX2(routines)),
      if_supported(HWY_AVX3, HWY_CHOOSE_AVX3(routines))};
  return by_isa.at(static_cast<std::size_t>(isa));
}

}  // namespace tombola::kernels
#endif
