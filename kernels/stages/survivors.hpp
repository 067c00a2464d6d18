#pragma once

#include "kernels/stages/query.hpp"

namespace tombola::kernels {

/// A token this far below the best counts as banned.
inline constexpr float ban_distance = 1024;

/// In weights of the best token.
TOMBOLA_SHARED double log2_of_mass(std::uint64_t mass) {
  return portable_log2(static_cast<double>(mass) / full_weight);
}

struct Entropy {
  double mean_gap_bits = 0;  ///< The expected -log2(p / p_max).
  double bits = 0;
  std::int32_t count = 0;

  TOMBOLA_SHARED float nats() const { return narrowed(larger(bits, 0.0) * ln_2); }

  // These take the totals of an entropy query.

  static TOMBOLA_SHARED double mean_gap_bits_of(const Totals& totals) {
    return static_cast<double>(totals.moment) / static_cast<double>(totals.amount);
  }

  static TOMBOLA_SHARED Entropy of(const Totals& totals) {
    const double mean = mean_gap_bits_of(totals);
    return {mean, mean + log2_of_mass(totals.amount), totals.count};
  }
};

/// The tokens that the stages have kept so far: an interval of ranks at a temperature. No stage
/// moves data. `Row` answers the questions in query.hpp.
template <class Row>
class Survivors {
 public:
  TOMBOLA_SHARED Survivors(Row& row, Key best)
      : row_(&row),
        range_{best, last_key_at(value_of(best) - ban_distance)},
        weigher_(Weigher::make(value_of(best), static_cast<float>(log2_e))) {}

  /// What a stage has left.
  TOMBOLA_SHARED Survivors(Row& row, KeyRange range, const Weigher& weigher)
      : row_(&row), range_(range), weigher_(weigher), uncut_(false) {}

  TOMBOLA_SHARED KeyRange range() const { return range_; }
  TOMBOLA_SHARED Row& row() const { return *row_; }
  TOMBOLA_SHARED Key best() const { return range_.first; }
  TOMBOLA_SHARED const Weigher& weigher() const { return weigher_; }
  TOMBOLA_SHARED bool only_best() const { return range_.first == range_.last; }

  /// Whether the weights are those of blocks (weight.hpp).
  TOMBOLA_SHARED bool whole_row() const { return uncut_ && weigher_.scale >= min_block_scale; }

  TOMBOLA_SHARED Query query(Measure measure, Order order = Order::rank) const {
    return {.survivors = range_, .order = order, .measure = measure, .weigher = weigher_};
  }

  TOMBOLA_SHARED void set_scale(float scale) { weigher_ = Weigher::make(weigher_.top, scale); }

  TOMBOLA_SHARED std::uint64_t mass() const {
    if (only_best()) return full_weight;
    return whole_row() ? row_->row_mass(weigher_) : row_->totals(query(Measure::weight)).amount;
  }

  /// 1 / p_max
  TOMBOLA_SHARED double mass_over_best() const { return static_cast<double>(mass()) / full_weight; }

  TOMBOLA_SHARED_COLD Entropy entropy() const {
    return Entropy::of(row_->totals(query(Measure::entropy)));
  }

  /// The key of the last of the first `count` survivors, or `no_key` if there are fewer.
  TOMBOLA_SHARED Key key_at_count(std::int32_t count) const {
    if (count <= 1) return best();
    return row_->select(query(Measure::count), Goal{.value = static_cast<std::uint64_t>(count)});
  }

  /// The bound of the tokens with log2(p / p_max) >= `log2_ratio`. Above 0 none is within it.
  TOMBOLA_SHARED Key key_at_ratio(float log2_ratio) const {
    return log2_ratio > 0 ? nan_key : last_key_at(weigher_.top + log2_ratio / weigher_.scale);
  }

  TOMBOLA_SHARED Token draw(std::uint64_t bits) const {
    if (only_best()) return token_of(best());
    if (whole_row()) return row_->draw_row(weigher_, bits);
    return token_of(row_->select(query(Measure::weight, Order::id), {Goal::Kind::random, bits}));
  }

  /// Drops what ranks after `last`, but never the best.
  TOMBOLA_SHARED void keep_until(Key last) {
    range_.last = clamped(last, range_.last, range_.first);
    uncut_ = false;
  }

  /// Drops what ranks before `first`, which is a survivor's key.
  TOMBOLA_SHARED void keep_from(Key first) {
    range_.first = first;
    weigher_.top = value_of(first);
    uncut_ = false;
  }

 private:
  Row* row_;
  KeyRange range_;
  Weigher weigher_;
  bool uncut_ = true;
};

}  // namespace tombola::kernels
