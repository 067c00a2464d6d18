// The one pass that gives a row's mass, its entropy and its survivors.
// vector_routines.cpp includes this once for each instruction set, so it has no include guard.

HWY_BEFORE_NAMESPACE();
namespace tombola::kernels::HWY_NAMESPACE {

struct RunSummary {
  SplitLanes amount;
  SplitLanes moment;
  Marks marks;
};

/// Of a block's logits that reach `low` but not `high`.
HWY_INLINE RunSummary summarize_between(const float* block, Floats low, Floats high,
                                        const WeigherLanes& weigher) {
  RunSummary summary{SplitLanes::zero(), SplitLanes::zero(), mark(block, low, &high)};
#pragma GCC unroll 1
  for (std::ptrdiff_t i = 0; i < block_size; i += batch_size) {
    const Batch<Floats> logits = load_unordered<DType::f32>(block, i);
    const Batch<Product> weights = weigher.weights(logits);
    for (int j = 0; j < batch_vectors; ++j) {
      const Flags between = hn::AndNot(reaches(logits[j], high), reaches(logits[j], low));
      const Product weight = weights[j].only(between);
      summary.amount.add(weight);
      summary.moment.add({hn::Mul(weight.a, weight.b), weigher.information(logits[j])});
    }
  }
  return summary;
}

HWY_INLINE RunSummary summarize_by_keys(Run run, const QueryLanes<Form::any>& view) {
  RunSummary summary{SplitLanes::zero(), SplitLanes::zero(), {}};
  for (std::int32_t i = 0; i < run.count; i += lanes) {
    const Placed placed = view.place(run, i);
    summary.amount.add(view.amount(placed.logits).only(placed.contained));
    summary.moment.add(view.moment(placed.logits).only(placed.contained));
    summary.marks[i / word_bits] |= bits_of(placed.contained) << (i % word_bits);
  }
  return summary;
}

inline Totals summarize(std::span<const Run> runs, const Query& query, std::uint64_t* amounts,
                        Marks* marks) {
  const QueryLanes<Form::any> view(query);
  const WeigherLanes weigher = WeigherLanes::of(query.weigher);
  const Threshold low = Threshold::at(query.survivors.last);
  const Threshold high = Threshold::above(query.survivors.first);
  Totals result;
  for (const Run& run : runs) {
    const bool plain = !query.reweighting.active() && run.count == block_size && low.serves(run) &&
                       high.serves(run);
    const RunSummary summary =
        plain ? summarize_between(run.logits, low.of(run), high.of(run), weigher)
              : summarize_by_keys(run, view);
    const std::uint64_t amount = summary.amount.total(padded(run.count));
    *amounts++ = amount;
    *marks++ = summary.marks;
    result.amount += amount;
    result.moment += summary.moment.total(padded(run.count));
    for (const std::uint64_t word : summary.marks) result.count += std::popcount(word);
  }
  return result;
}

}  // namespace tombola::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
