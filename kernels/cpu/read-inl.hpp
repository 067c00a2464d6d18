// The routines that read logits without a query.
// vector_routines.cpp includes this once for each instruction set, so it has no include guard.

HWY_BEFORE_NAMESPACE();
namespace tombola::kernels::HWY_NAMESPACE {

inline constexpr int cache_line_bytes = 64;
inline constexpr int word_bits = 64;

/// Intel's own prefetcher stops at the end of each page. AMD's does better without our help.
inline bool wants_prefetch() {
#if defined(__x86_64__)
  return __builtin_cpu_is("intel");
#else
  return false;
#endif
}

inline constexpr std::ptrdiff_t fetched_ahead_bytes = 8192;
inline constexpr int into_l2 = 2;

template <DType dtype>
HWY_INLINE bool holds_nan(const Blocks& blocks) {
  for (std::int32_t i = 0; i < blocks.count * block_size; i += lanes) {
    if (!hn::AllFalse(df, hn::IsNaN(load<dtype>(blocks.data, i)))) return true;
  }
  return false;
}

/// The block's maximum, in every lane. It also adds the logits to `canary`: a sum takes one
/// instruction a vector and keeps any NaN. It fetches the block `later`, unless that is null.
template <DType dtype>
HWY_INLINE Floats block_maximum(const std::byte* block, const std::byte* later, Floats& canary) {
  constexpr auto width = static_cast<std::ptrdiff_t>(size_in_bytes(dtype));
  Floats maximum = splat(-infinity);
#pragma GCC unroll 2
  for (std::ptrdiff_t i = 0; i < block_size; i += batch_size) {
    if (later != nullptr) {
      for (std::ptrdiff_t line = 0; line < batch_size * width; line += cache_line_bytes) {
        __builtin_prefetch(later + i * width + line, 0, into_l2);
      }
    }
    const auto [a, b, c, d] = load_unordered<dtype>(block, i);
    maximum = hn::Max(maximum, hn::Max(hn::Max(a, b), hn::Max(c, d)));
    canary = hn::Add(canary, hn::Add(hn::Add(a, b), hn::Add(c, d)));
  }
  return hn::MaxOfLanes(df, maximum);
}

/// Fetches the block `later` meanwhile, so that reading it overlaps with the arithmetic.
template <DType dtype>
HWY_INLINE std::uint64_t block_sum(const std::byte* block, const std::byte* later,
                                   const WeigherLanes& weigher) {
  constexpr auto width = static_cast<std::ptrdiff_t>(size_in_bytes(dtype));
  SplitLanes sum = SplitLanes::zero();
#pragma GCC unroll 1
  for (std::ptrdiff_t i = 0; i < block_size; i += batch_size) {
    for (std::ptrdiff_t line = 0; line < batch_size * width; line += cache_line_bytes) {
      __builtin_prefetch(later + i * width + line);
    }
    for (const Product& weight : weigher.weights(load_unordered<dtype>(block, i))) sum.add(weight);
  }
  return sum.total(block_size);
}

template <DType dtype>
float scan_as(const Blocks& blocks, float scale, float* maxima, std::uint64_t* sums) {
  constexpr std::ptrdiff_t block_bytes = block_size * size_in_bytes(dtype);
  const auto* const bytes = static_cast<const std::byte*>(blocks.data);
  const std::ptrdiff_t count = blocks.count;
  Floats canary = hn::Zero(df);
  Floats largest = splat(-infinity);
  WeigherLanes weigher = WeigherLanes::of(scale == 0 ? Weigher{} : Weigher::make(0, scale));
  // With a scale, the sums do the fetching.
  constexpr std::ptrdiff_t ahead = fetched_ahead_bytes / block_bytes;
  const std::ptrdiff_t fetching = scale == 0 && wants_prefetch() ? count - ahead : 0;
  // The maxima run one block ahead of the sums, which hides the latency of their reduction.
  for (std::ptrdiff_t block = 0; block <= count; ++block) {
    if (block < count) {
      const std::byte* const here = bytes + block * block_bytes;
      const Floats maximum = block < fetching
                                 ? block_maximum<dtype>(here, here + fetched_ahead_bytes, canary)
                                 : block_maximum<dtype>(here, nullptr, canary);
      maxima[block] = hn::GetLane(maximum);
      largest = hn::Max(largest, maximum);
    }
    if (scale == 0 || block == 0) continue;
    weigher.top = splat(block_top(maxima[block - 1]));
    sums[block - 1] =
        block_sum<dtype>(bytes + (block - 1) * block_bytes,
                         bytes + smaller(block + 2, count - 1) * block_bytes, weigher);
  }
  // Infinities of both signs also add up to a NaN.
  if (!hn::AllFalse(df, hn::IsNaN(canary)) && holds_nan<dtype>(blocks)) {
    return std::numeric_limits<float>::quiet_NaN();
  }
  return hn::GetLane(largest);
}

inline float scan(const Blocks& blocks, float scale, float* maxima, std::uint64_t* sums) {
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

inline bool widen(const void* block, DType dtype, const std::uint32_t* mask, float* out) {
  if (dtype == DType::f32) return widen_as<DType::f32>(block, mask, out);
  if (dtype == DType::f16) return widen_as<DType::f16>(block, mask, out);
  return widen_as<DType::bf16>(block, mask, out);
}

/// A bit for each token of a run.
using Marks = std::array<std::uint64_t, block_size / word_bits>;

/// Marks the logits that reach `low` and, unless it is null, do not reach `high`.
HWY_INLINE Marks mark(const float* block, Floats low, const Floats* high) {
  Marks marks;
  for (std::uint64_t& word : marks) {
    std::uint64_t bits = 0;
#pragma GCC unroll 16
    for (int i = 0; i < word_bits; i += lanes, block += lanes) {
      const Floats logits = hn::LoadU(df, block);
      const Flags reached = reaches(logits, low);
      bits |= bits_of(high != nullptr ? hn::AndNot(reaches(logits, *high), reached) : reached) << i;
    }
    word = bits;
  }
  return marks;
}

/// Returns the number of tokens listed.
HWY_INLINE std::int32_t list_marked(Run run, const Marks& marks, ListEnd out) {
  std::int32_t count = 0;
  for (int word = 0; word < block_size / word_bits; ++word) {
    std::uint64_t bits = marks[word];
    Token* position = out.tokens + count;
    count += std::popcount(bits);
    // Four at a time, wanted or not, which makes the branch predictable on a sparse row.
    do {
      for (int i = 0; i < 4; ++i, bits &= bits - 1) {
        *position++ = word * word_bits + std::countr_zero(bits);
      }
    } while (bits != 0);
  }
  for (std::int32_t i = 0; i < count; ++i) {
    out.logits[i] = run.logits[out.tokens[i]];
    out.tokens[i] = run.token(out.tokens[i]);
  }
  return count;
}

inline std::int32_t find(const Run& run, float threshold, ListEnd out) {
  return list_marked(run, mark(run.logits, splat(threshold), nullptr), out);
}

inline std::int32_t count_reaching(const Run& run, float threshold) {
  Ints count = hn::Zero(di);
#pragma GCC unroll 4
  for (std::ptrdiff_t i = 0; i < run.count; i += lanes) {
    const Flags reached = reaches(hn::LoadU(df, run.logits + i), splat(threshold));
    count = hn::Sub(count, hn::VecFromMask(di, reached));
  }
  return static_cast<std::int32_t>(sum_of(count));
}

}  // namespace tombola::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
