#pragma once

// Queries as a pass over the list uses them: a listed key gives an order key and an amount. The
// common ones are held in registers. `spread` keeps the order of
// the keys, and may move them apart for a histogram.

#include "kernels/cuda/select/visit.cuh"

namespace tombola::kernels::cuda {

/// A count or a weight, in rank or id order and with no window, in registers.
class CommonQuery {
 public:
  __device__ explicit CommonQuery(const Query& query)
      : survivors_(query.survivors),
        weigher_(query.weigher),
        counts_(query.measure == Measure::count),
        by_id_(query.order == Order::id) {
    const RowSource& row = workspace().pass.scan.row;
    // The floats from one 16-bit value to the next. An edited logit may be any float.
    const int gap = row.dtype == DType::bf16 ? 1 << 16 : 1 << 13;
    const bool has_gaps = row.dtype != DType::f32 && row.slot.marked == nullptr && !by_id_;
    floats_per_id_ =
        has_gaps ? __float2uint_rz(__fdividef(gap - 4, row.size) * (1 << (32 - id_shift))) : 0;
    last_id_ = row.size - 1;
  }

  __device__ Key order_key(Key key) const {
    if (!survivors_.contains(key)) return no_key;
    return by_id_ ? make_key(0, token_of(key)) : key;
  }

  __device__ std::uint64_t amount(Key key) const {
    const std::uint64_t weight = quick_weight(weigher_, value_of(key));
    return counts_ ? 1 : weight;
  }

  /// Many 16-bit logits tie, so they are spread by id over the gap to the next lower value.
  __device__ Key spread(Key key) const {
    const unsigned id = min(static_cast<unsigned>(token_of(key)), last_id_);
    return key - (Key{__umulhi(id << id_shift, floats_per_id_)} << 32);
  }

 private:
  static constexpr int id_shift = 12;
  static_assert(limits::max_vocabulary <= 1 << (32 - id_shift));

  KeyRange survivors_;
  Weigher weigher_;
  unsigned floats_per_id_;  ///< Times 2^(32 - `id_shift`).
  unsigned last_id_;
  bool counts_;
  bool by_id_;
};

struct AnyQuery {
  const Query& query;

  __device__ Key order_key(Key key) const { return order_key_in(query, key); }
  __device__ std::uint64_t amount(Key key) const {
    return query.survivors.contains(key) ? amount_in(query, key) : 0;
  }
  static __device__ Key spread(Key key) { return key; }
};

}  // namespace tombola::kernels::cuda
