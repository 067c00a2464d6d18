// The arithmetic of weight.hpp and query.hpp on vectors, rounding for rounding.
// vector_routines.cpp includes this once for each instruction set, so it has no include guard.

HWY_BEFORE_NAMESPACE();
namespace tombola::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> df;
inline constexpr hn::ScalableTag<std::int32_t> di;
inline constexpr hn::ScalableTag<std::uint32_t> du;
inline constexpr int lanes = HWY_LANES(float);
static_assert(lanes <= max_lanes);

using Floats = hn::Vec<hn::ScalableTag<float>>;
using Ints = hn::Vec<hn::ScalableTag<std::int32_t>>;
using Flags = hn::Mask<hn::ScalableTag<std::int32_t>>;

HWY_INLINE Floats splat(float value) { return hn::Set(df, value); }
HWY_INLINE Ints splat(std::int32_t value) { return hn::Set(di, value); }
HWY_INLINE Ints bits_of(Floats values) { return hn::BitCast(di, values); }

/// A bit for each lane.
HWY_INLINE std::uint64_t bits_of(Flags flags) {
  std::array<std::uint8_t, 8> bytes{};
  hn::StoreMaskBits(di, flags, bytes.data());
  if constexpr (lanes <= 8) return bytes[0];
  return bytes[0] | (std::uint64_t{bytes[1]} << 8);
}

HWY_INLINE std::uint32_t sum_of(Ints values) {
  return hn::GetLane(hn::SumOfLanes(du, hn::BitCast(du, values)));
}

template <DType dtype>
HWY_INLINE Floats load(const void* logits, std::ptrdiff_t index) {
  if constexpr (dtype == DType::f32) {
    return hn::LoadU(df, static_cast<const float*>(logits) + index);
  } else {
    using Half = std::conditional_t<dtype == DType::f16, hwy::float16_t, hwy::bfloat16_t>;
    const hn::Rebind<Half, hn::ScalableTag<float>> halves;
    return hn::PromoteTo(df, hn::LoadU(halves, static_cast<const Half*>(logits) + index));
  }
}

/// A weight is a chain of 13 dependent instructions, too long for a processor to overlap many of
/// them by itself. So the hot loops take each step for several vectors before the next.
inline constexpr int batch_vectors = 4;
inline constexpr int batch_size = batch_vectors * lanes;

template <class T, std::size_t count = batch_vectors>
using Batch = std::array<T, count>;

/// In no particular order, which lets bf16 be widened without moving between lanes.
template <DType dtype>
HWY_INLINE Batch<Floats> load_unordered(const void* logits, std::ptrdiff_t index) {
  Batch<Floats> batch{};
  for (int i = 0; i < batch_vectors; ++i) {
    if constexpr (dtype == DType::bf16) {
      const hn::ScalableTag<std::uint16_t> halves;
      const auto* pairs = static_cast<const std::uint16_t*>(logits) + index + i / 2 * 2 * lanes;
      const Ints words = hn::BitCast(di, hn::LoadU(halves, pairs));
      batch[i] =
          hn::BitCast(df, i % 2 == 0 ? hn::ShiftLeft<16>(words) : hn::And(words, splat(~0xFFFF)));
    } else {
      batch[i] = load<dtype>(logits, index + i * lanes);
    }
  }
  return batch;
}

/// Two factors whose product is still to be rounded.
struct Product {
  Floats a;
  Floats b;

  HWY_INLINE Product only(Flags kept) const {
    const auto mask = hn::RebindMask(df, kept);
    return {hn::IfThenElseZero(mask, a), hn::IfThenElseZero(mask, b)};
  }
};

/// A `SplitInteger` in each lane.
struct SplitLanes {
  Ints high;
  Ints low;

  static HWY_INLINE SplitLanes zero() { return {hn::Zero(di), hn::Zero(di)}; }

  static HWY_INLINE SplitLanes rounded(const Product& product) {
    const Floats coarse = hn::MulAdd(product.a, product.b, splat(SplitInteger::high_magic));
    const Floats rest = hn::Sub(splat(SplitInteger::high_magic + SplitInteger::low_magic), coarse);
    return {bits_of(coarse), bits_of(hn::MulAdd(product.a, product.b, rest))};
  }

  HWY_INLINE void add(const Product& product) {
    const SplitLanes term = rounded(product);
    high = hn::Add(high, term.high);
    low = hn::Add(low, term.low);
  }

  /// `terms` counts the products added, over all the lanes.
  HWY_INLINE std::uint64_t total(std::int32_t terms) const {
    return SplitInteger{sum_of(high), sum_of(low)}.joined(static_cast<std::uint32_t>(terms));
  }
};

HWY_INLINE void store_words(Ints low, Ints high, std::uint64_t* out) {
  std::array<std::int32_t, std::size_t{2} * lanes> words;
  hn::StoreInterleaved2(low, high, di, words.data());
  std::memcpy(out, words.data(), sizeof words);
}

HWY_INLINE void store_rounded(const Product& product, std::uint64_t* out) {
  constexpr int low_bits = SplitInteger::low_bits;
  const SplitLanes split = SplitLanes::rounded(product);
  const Ints fine = hn::Sub(split.low, bits_of(splat(SplitInteger::low_magic)));
  const Ints coarse = hn::Add(hn::Sub(split.high, bits_of(splat(SplitInteger::high_magic))),
                              hn::ShiftRight<low_bits>(fine));
  store_words(hn::Or(hn::ShiftLeft<low_bits>(coarse), hn::And(fine, splat((1 << low_bits) - 1))),
              hn::ShiftRight<32 - low_bits>(coarse), out);
}

struct WeigherLanes {
  Floats top;
  Floats scale;
  Floats lowest;

  static HWY_INLINE WeigherLanes of(const Weigher& weigher) {
    return {splat(weigher.top), splat(weigher.scale), splat(weigher.lowest)};
  }

  HWY_INLINE Floats gap(Floats logits) const { return hn::Max(hn::Sub(logits, top), lowest); }

  /// -log2(weight / 2^40)
  HWY_INLINE Floats information(Floats logits) const {
    return hn::Mul(hn::Neg(gap(logits)), scale);
  }

  template <std::size_t count>
  HWY_INLINE Batch<Product, count> weights(Batch<Floats, count> logits) const {
    const Floats magic = splat(Weigher::exponent_magic);
    Batch<Floats, count> shifted{};
    Batch<Floats, count> f{};
    Batch<Product, count> parts{};
    for (std::size_t i = 0; i < count; ++i) f[i] = gap(logits[i]);
    for (std::size_t i = 0; i < count; ++i) shifted[i] = hn::MulAdd(f[i], scale, magic);
    for (std::size_t i = 0; i < count; ++i)
      f[i] = hn::MulAdd(f[i], scale, hn::Sub(magic, shifted[i]));
    for (std::size_t i = 0; i < count; ++i) {
      parts[i] = {splat(Weigher::c5), hn::BitCast(df, hn::ShiftLeft<23>(bits_of(shifted[i])))};
    }
#pragma GCC unroll 5
    for (const float c : {Weigher::c4, Weigher::c3, Weigher::c2, Weigher::c1, 1.F}) {
      for (std::size_t i = 0; i < count; ++i) parts[i].a = hn::MulAdd(parts[i].a, f[i], splat(c));
    }
    return parts;
  }

  HWY_INLINE Product weight(Floats logits) const { return weights<1>({logits})[0]; }

  HWY_INLINE Floats real_weight(Floats logits) const {
    const Product parts = weight(logits);
    return hn::Mul(parts.a, parts.b);
  }
};

/// `ordered_bits` less 2^31, since not every instruction set compares unsigned integers.
HWY_INLINE Ints ordered(Floats values) {
  const Ints bits = bits_of(hn::Add(values, hn::Zero(df)));
  return hn::Xor(bits, hn::And(hn::ShiftRight<31>(bits), splat(INT32_MAX)));
}

HWY_INLINE void store_keys(Ints values, Ints tokens, Key* out) {
  store_words(hn::Not(tokens), hn::Xor(values, splat(INT32_MIN)), out);
}

/// Tells which keys are at or above one key.
struct Bound {
  Ints value;
  Ints tokens_end;  ///< On a tie of values, the tokens below this reach the bound.

  static HWY_INLINE Bound at(Key key) {
    const auto token = smaller<std::uint32_t>(~static_cast<std::uint32_t>(key), INT32_MAX - 1);
    return {splat(static_cast<std::int32_t>((key >> 32) ^ 0x80000000U)),
            splat(static_cast<std::int32_t>(token + 1))};
  }

  static HWY_INLINE Bound above(Key key) { return at(key == nan_key ? key : key + 1); }

  HWY_INLINE Flags reached_by(Ints values, Ints tokens) const {
    return hn::Gt(hn::Sub(values, hn::VecFromMask(di, hn::Lt(tokens, tokens_end))), value);
  }
};

HWY_INLINE Flags reaches(Floats logits, Floats threshold) {
  return hn::RebindMask(di, hn::Ge(logits, threshold));
}

/// A bound on rank keys as a threshold on logits, which is a quarter of the work. Ids only break
/// ties, so one threshold serves the runs before the key's token and another those after it.
class Threshold {
 public:
  static Threshold at(Key key) { return Threshold(key); }
  static Threshold above(Key key) { return Threshold(key == nan_key ? key : key + 1); }

  /// A threshold beside 0 would be subnormal, and a host may have those read as 0.
  HWY_INLINE bool serves(const Run& run) const {
    return with_ties_ != 0 && (last_token(run) <= token_ || first_token(run) > token_);
  }

  HWY_INLINE Floats of(const Run& run) const {
    return splat(first_token(run) <= token_ ? with_ties_ : without_ties_);
  }

 private:
  explicit Threshold(Key key) : token_(~static_cast<std::uint32_t>(key)) {
    const auto bits = clamped(static_cast<std::uint32_t>(key >> 32), ordered_bits(-FLT_MAX) - 1,
                              ordered_bits(infinity));
    with_ties_ = from_ordered_bits(bits);
    without_ties_ = from_ordered_bits(bits + 1);
  }

  static HWY_INLINE std::uint32_t first_token(const Run& run) { return run.token(0); }
  static HWY_INLINE std::uint32_t last_token(const Run& run) { return run.token(run.count - 1); }

  std::uint32_t token_;
  float with_ties_ = 0;
  float without_ties_ = 0;
};

/// What a loop knows about its query when it is compiled. The first two are in rank order,
/// with no window.
enum class Form : std::uint8_t { counted, weighed, any };

/// A vector of tokens as a query sees them.
struct Placed {
  Floats logits;
  Ints tokens;
  Ints values;  ///< The upper halves of the order keys.
  Flags contained;
};

/// Leaves out the draft's share, which takes double precision.
template <Form form>
class QueryLanes {
 public:
  HWY_INLINE explicit QueryLanes(const Query& query)
      : query_(query),
        weigher_(WeigherLanes::of(query.weigher)),
        reweigher_(WeigherLanes::of(query.reweighting.weigher)),
        before_survivors_(Bound::above(query.survivors.first)),
        last_survivor_(Bound::at(query.survivors.last)),
        before_window_(Bound::above(query.window.first)),
        last_in_window_(Bound::at(query.window.last)) {}

  HWY_INLINE Placed place(const Run& run, std::int32_t index) const {
    const Floats logits = hn::LoadU(df, run.logits + index);
    const Ints tokens = hn::Add(hn::LoadU(di, run.offsets + index), splat(run.base));
    Ints values = ordered(logits);
    Flags contained = hn::AndNot(before_survivors_.reached_by(values, tokens),
                                 last_survivor_.reached_by(values, tokens));
    if constexpr (form == Form::any) {
      if (query_.order != Order::rank) values = ordered(order_values(logits));
      contained = hn::And(contained, hn::AndNot(before_window_.reached_by(values, tokens),
                                                last_in_window_.reached_by(values, tokens)));
    }
    return {logits, tokens, values, contained};
  }

  HWY_INLINE Product amount(Floats logits) const {
    if constexpr (form == Form::weighed) return weigher_.weight(logits);
    if (form == Form::counted || query_.measure == Measure::count) return {splat(1.F), splat(1.F)};
    if (query_.measure == Measure::spread) return {units_below_top(logits), splat(0x1p20F)};
    if (query_.measure != Measure::weight && query_.reweighting.active()) {
      return reweigher_.weight(hn::Min(scores(logits), reweigher_.top));
    }
    return weigher_.weight(logits);
  }

  HWY_INLINE Product moment(Floats logits) const {
    if (form == Form::any && query_.measure == Measure::entropy) {
      if (!query_.reweighting.active()) {
        return {weigher_.real_weight(logits), weigher_.information(logits)};
      }
      const Floats capped = hn::Min(scores(logits), reweigher_.top);
      return {reweigher_.real_weight(capped), reweigher_.information(capped)};
    }
    if (form == Form::any && query_.measure == Measure::spread) {
      return {units_below_top(logits), units_below_top(logits)};
    }
    return {hn::Zero(df), hn::Zero(df)};
  }

 private:
  HWY_INLINE Floats order_values(Floats logits) const {
    if (query_.order == Order::id) return hn::Zero(df);
    if (query_.order == Order::likeliest) return scores(logits);
    return hn::Neg(hn::Abs(hn::Sub(logits, splat(query_.centre))));
  }

  HWY_INLINE Floats scores(Floats logits) const {
    const Reweighting& reweighting = query_.reweighting;
    const Floats share = hn::Mul(weigher_.real_weight(logits), splat(reweighting.inverse_total));
    const Floats distance =
        hn::Mul(hn::Abs(hn::Sub(share, splat(reweighting.target))), splat(1 / 0.3F));
    return hn::Div(hn::Mul(hn::Mul(splat(-10.F), distance), distance),
                   hn::Add(splat(1.F), distance));
  }

  HWY_INLINE Floats units_below_top(Floats logits) const {
    return hn::Mul(hn::Sub(weigher_.top, logits), splat(query_.inverse_unit));
  }

  Query query_;
  WeigherLanes weigher_;
  WeigherLanes reweigher_;
  Bound before_survivors_;
  Bound last_survivor_;
  Bound before_window_;
  Bound last_in_window_;
};

}  // namespace tombola::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
