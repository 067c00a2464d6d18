// The routines that answer a query.
// vector_routines.cpp includes this once for each instruction set, so it has no include guard.

HWY_BEFORE_NAMESPACE();
namespace tombola::kernels::HWY_NAMESPACE {

HWY_INLINE std::int32_t padded(std::int32_t count) { return (count + lanes - 1) / lanes * lanes; }

inline Form form_of(const Query& query) {
  const bool plain =
      query.order == Order::rank && query.window.first == nan_key && query.window.last == no_key;
  if (plain && query.measure == Measure::count) return Form::counted;
  return plain && query.measure == Measure::weight ? Form::weighed : Form::any;
}

inline bool has_draft(const Query& query) {
  return query.measure == Measure::reweighted && query.draft.given();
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

inline void measure(const Run& run, const Query& query, Key* keys, std::uint64_t* amounts) {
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
HWY_INLINE std::uint64_t sum_by_keys(Run run, const QueryLanes<form>& view) {
  SplitLanes sum = SplitLanes::zero();
  for (std::int32_t i = 0; i < run.count; i += lanes) {
    const Placed placed = view.place(run, i);
    sum.add(view.amount(placed.logits).only(placed.contained));
  }
  return sum.total(padded(run.count));
}

/// The amount of a block's logits that reach `low` but not `high`.
template <Form form>
HWY_INLINE std::uint64_t sum_between(const float* block, Floats low, Floats high,
                                     const WeigherLanes& weigher) {
  SplitLanes sum = SplitLanes::zero();
  Ints count = hn::Zero(di);
#pragma GCC unroll 1
  for (std::ptrdiff_t i = 0; i < block_size; i += batch_size) {
    Batch<Floats> logits = load_unordered<DType::f32>(block, i);
    for (Floats& logit : logits) {
      const Flags between = hn::AndNot(reaches(logit, high), reaches(logit, low));
      count = hn::Sub(count, hn::VecFromMask(di, between));
      logit = hn::IfThenElse(hn::RebindMask(df, between), logit, splat(-infinity));
    }
    if constexpr (form == Form::weighed) {
      for (const Product& weight : weigher.weights(logits)) sum.add(weight);
    }
  }
  return form == Form::weighed ? sum.total(block_size) : sum_of(count);
}

template <Form form>
void sum_as(std::span<const Run> runs, const Query& query, std::uint64_t* amounts) {
  const QueryLanes<form> view(query);
  const WeigherLanes weigher = WeigherLanes::of(query.weigher);
  const Threshold low = Threshold::at(query.survivors.last);
  const Threshold high = Threshold::above(query.survivors.first);
  for (const Run& run : runs) {
    const bool plain =
        form != Form::any && run.count == block_size && low.serves(run) && high.serves(run);
    *amounts++ = plain ? sum_between<form>(run.logits, low.of(run), high.of(run), weigher)
                       : sum_by_keys(run, view);
  }
}

inline void sum_with_draft(std::span<const Run> runs, const Query& query, std::uint64_t* amounts) {
  std::array<Key, block_size> keys{};
  std::array<std::uint64_t, block_size> terms{};
  for (const Run& run : runs) {
    measure(run, query, keys.data(), terms.data());
    *amounts++ = std::reduce(terms.begin(), terms.begin() + run.count);
  }
}

inline void sum(std::span<const Run> runs, const Query& query, std::uint64_t* amounts) {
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

inline Totals totals(std::span<const Run> runs, const Query& query) {
  if (has_draft(query)) return scalar_routines().totals(runs, query);
  const Form form = form_of(query);
  if (form == Form::counted) return totals_as<Form::counted>(runs, query);
  if (form == Form::weighed) return totals_as<Form::weighed>(runs, query);
  return totals_as<Form::any>(runs, query);
}

template <Form form>
HWY_INLINE std::uint64_t split_by_keys(Run run, const QueryLanes<form>& view, KeyRange bracket,
                                       Marks& marks) {
  const Bound before_bracket = Bound::above(bracket.first);
  const Bound last_in_bracket = Bound::at(bracket.last);
  SplitLanes sum = SplitLanes::zero();
  for (std::int32_t i = 0; i < run.count; i += lanes) {
    const Placed placed = view.place(run, i);
    const Flags ahead = before_bracket.reached_by(placed.values, placed.tokens);
    const Flags reached = last_in_bracket.reached_by(placed.values, placed.tokens);
    sum.add(view.amount(placed.logits).only(hn::And(ahead, placed.contained)));
    marks[i / word_bits] |= bits_of(hn::And(hn::AndNot(ahead, reached), placed.contained))
                            << (i % word_bits);
  }
  return sum.total(padded(run.count));
}

template <Form form>
Split split_as(std::span<const Run> runs, const Query& query, KeyRange bracket, ListEnd out) {
  const QueryLanes<form> view(query);
  const WeigherLanes weigher = WeigherLanes::of(query.weigher);
  const KeyRange survivors = query.survivors;
  const Threshold high = Threshold::above(survivors.first);
  const Threshold middle = bracket.first < survivors.last
                               ? Threshold::at(survivors.last)
                               : Threshold::above(smaller(bracket.first, survivors.first));
  const Threshold low = Threshold::at(larger(bracket.last, survivors.last));
  Split result;
  for (const Run& run : runs) {
    Marks marks{};
    if (form != Form::any && run.count == block_size && low.serves(run) && middle.serves(run) &&
        high.serves(run)) {
      const Floats ahead = middle.of(run);
      marks = mark(run.logits, low.of(run), &ahead);
      result.ahead += sum_between<form>(run.logits, ahead, high.of(run), weigher);
    } else {
      result.ahead += split_by_keys(run, view, bracket, marks);
    }
    result.count += list_marked(run, marks, {out.logits + result.count, out.tokens + result.count});
  }
  return result;
}

inline Split split(std::span<const Run> runs, const Query& query, KeyRange bracket, ListEnd out) {
  if (has_draft(query)) return scalar_routines().split(runs, query, bracket, out);
  const Form form = form_of(query);
  if (form == Form::counted) return split_as<Form::counted>(runs, query, bracket, out);
  if (form == Form::weighed) return split_as<Form::weighed>(runs, query, bracket, out);
  return split_as<Form::any>(runs, query, bracket, out);
}

}  // namespace tombola::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
