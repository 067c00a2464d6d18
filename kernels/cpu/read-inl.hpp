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

inline constexpr int into_l1 = 3;
inline constexpr int into_l2 = 2;

/// The lines may lie past the end of the row, which does no harm.
template <std::ptrdiff_t bytes, int level>
HWY_INLINE void fetch(const std::byte* first) {
#pragma GCC unroll 4
  for (std::ptrdiff_t line = 0; line < bytes; line += cache_line_bytes) {
    __builtin_prefetch(first + line, 0, level);
  }
}

template <DType dtype>
HWY_INLINE bool holds_nan(const Blocks& blocks) {
  for (std::int32_t i = 0; i < blocks.count * block_size; i += lanes) {
    if (!hn::AllFalse(df, hn::IsNaN(load<dtype>(blocks.data, i)))) return true;
  }
  return false;
}

/// Raises `maximum` to `count` logits, lane by lane. It also adds them to `canary`: a sum takes one
/// instruction a vector and keeps any NaN.
template <DType dtype, int count>
HWY_INLINE Floats take_in(const std::byte* logits, Floats maximum, Floats& canary) {
#pragma GCC unroll 2
  for (std::ptrdiff_t i = 0; i < count; i += batch_size) {
    Batch<Floats> batch = load_unordered<dtype>(logits, i);
#if defined(__x86_64__)
    // GCC would load a vector again for its second use, which is slow across two cache lines.
    if constexpr (dtype == DType::f32) {
      for (Floats& vector : batch) asm("" : "+v"(vector.raw));
    }
#endif
    const auto [a, b, c, d] = batch;
    maximum = hn::Max(maximum, hn::Max(hn::Max(a, b), hn::Max(c, d)));
    canary = hn::Add(canary, hn::Add(hn::Add(a, b), hn::Add(c, d)));
  }
  return maximum;
}

/// In every lane.
template <DType dtype>
HWY_INLINE Floats block_maximum(const std::byte* block, Floats& canary) {
  return hn::MaxOfLanes(df, take_in<dtype, block_size>(block, splat(-infinity), canary));
}

/// Fetches the block `later` meanwhile, so that reading it overlaps with the arithmetic.
template <DType dtype, bool fetches_far>
HWY_INLINE std::uint64_t block_sum(const std::byte* block, const std::byte* later,
                                   const WeigherLanes& weigher) {
  constexpr auto width = static_cast<std::ptrdiff_t>(size_in_bytes(dtype));
  constexpr std::ptrdiff_t far_bytes = 8192;
  SplitLanes sum = SplitLanes::zero();
#pragma GCC unroll 1
  for (std::ptrdiff_t i = 0; i < block_size; i += batch_size) {
    fetch<batch_size * width, into_l1>(later + i * width);
    if constexpr (fetches_far) fetch<batch_size * width, into_l2>(later + i * width + far_bytes);
    for (const Product& weight : weigher.weights(load_unordered<dtype>(block, i))) sum.add(weight);
  }
  return sum.total(block_size);
}

/// Reads the quarters of the row side by side, which keeps more of it on its way from memory.
/// Returns the largest logits, lane by lane.
template <DType dtype, bool fetches>
HWY_INLINE Floats read_maxima(const Blocks& blocks, float* maxima, Floats& canary) {
  constexpr auto width = static_cast<std::ptrdiff_t>(size_in_bytes(dtype));
  constexpr std::ptrdiff_t block_bytes = block_size * width;
  constexpr int streams = 4;
  constexpr int piece = 64;
  constexpr std::ptrdiff_t ahead_bytes = 1024;
  const auto* const bytes = static_cast<const std::byte*>(blocks.data);
  const std::ptrdiff_t each = blocks.count / streams;
  Floats largest = splat(-infinity);
  for (std::ptrdiff_t block = 0; block < each; ++block) {
    Batch<Floats, streams> best{};
    for (Floats& maximum : best) maximum = splat(-infinity);
#pragma GCC unroll 1
    for (std::ptrdiff_t i = 0; i < block_size; i += piece) {
#pragma GCC unroll 1
      for (std::ptrdiff_t stream = 0; stream < streams; ++stream) {
        const std::byte* const here = bytes + (stream * each + block) * block_bytes + i * width;
        if constexpr (fetches) fetch<piece * width, into_l1>(here + ahead_bytes);
        best[stream] = take_in<dtype, piece>(here, best[stream], canary);
      }
    }
    for (std::ptrdiff_t stream = 0; stream < streams; ++stream) {
      maxima[stream * each + block] = hn::GetLane(hn::MaxOfLanes(df, best[stream]));
      largest = hn::Max(largest, best[stream]);
    }
  }
  for (std::ptrdiff_t block = each * streams; block < blocks.count; ++block) {
    const Floats maximum = block_maximum<dtype>(bytes + block * block_bytes, canary);
    maxima[block] = hn::GetLane(maximum);
    largest = hn::Max(largest, maximum);
  }
  return largest;
}

template <DType dtype, bool fetches_far>
HWY_INLINE Floats read_maxima_and_sums(const Blocks& blocks, float scale, float* maxima,
                                       std::uint64_t* sums, Floats& canary) {
  constexpr std::ptrdiff_t block_bytes = block_size * size_in_bytes(dtype);
  const auto* const bytes = static_cast<const std::byte*>(blocks.data);
  const std::ptrdiff_t count = blocks.count;
  Floats largest = splat(-infinity);
  WeigherLanes weigher = WeigherLanes::of(Weigher::make(0, scale));
  // The maxima run one block ahead of the sums, which hides the latency of their reduction.
  for (std::ptrdiff_t block = 0; block <= count; ++block) {
    if (block < count) {
      const Floats maximum = block_maximum<dtype>(bytes + block * block_bytes, canary);
      maxima[block] = hn::GetLane(maximum);
      largest = hn::Max(largest, maximum);
    }
    if (block == 0) continue;
    weigher.top = splat(block_top(maxima[block - 1]));
    sums[block - 1] =
        block_sum<dtype, fetches_far>(bytes + (block - 1) * block_bytes,
                                      bytes + smaller(block + 2, count - 1) * block_bytes, weigher);
  }
  return largest;
}

template <DType dtype, bool fetches>
HWY_NOINLINE float scan_with(const Blocks& blocks, float scale, float* maxima,
                             std::uint64_t* sums) {
  Floats canary = hn::Zero(df);
  const Floats largest =
      scale == 0 ? read_maxima<dtype, fetches>(blocks, maxima, canary)
                 : read_maxima_and_sums<dtype, fetches>(blocks, scale, maxima, sums, canary);
  // Infinities of both signs also add up to a NaN.
  if (!hn::AllFalse(df, hn::IsNaN(canary)) && holds_nan<dtype>(blocks)) {
    return std::numeric_limits<float>::quiet_NaN();
  }
  return hn::GetLane(hn::MaxOfLanes(df, largest));
}

template <DType dtype>
float scan_as(const Blocks& blocks, float scale, float* maxima, std::uint64_t* sums) {
  return wants_prefetch() ? scan_with<dtype, true>(blocks, scale, maxima, sums)
                          : scan_with<dtype, false>(blocks, scale, maxima, sums);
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
  const Marks marks = mark(run.logits, splat(threshold), nullptr);
  // Most blocks that reach a shortlist's floor do so with their maximum alone.
  int count = 0;
  int base = 0;
  std::uint64_t merged = 0;
  for (int word = 0; word < block_size / word_bits; ++word) {
    const int in_word = std::popcount(marks[word]);
    count += in_word;
    base += in_word * word * word_bits;
    merged |= marks[word];
  }
  if (count != 1) return list_marked(run, marks, out);
  const int index = base + std::countr_zero(merged);
  out.append(run.logits[index], run.token(index));
  return 1;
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
