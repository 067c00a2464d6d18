#pragma once

// Queries as a pass over the list uses them: a listed key gives an order key and an amount. The
// common ones are held in registers, and the compiler knows their order and measure.

#include "kernels/cuda/select/visit.cuh"

namespace tombola::kernels::cuda {

/// A count or a weight in rank order, in registers.
template <Measure measure>
class RankQuery {
 public:
  __device__ explicit RankQuery(const Query& query)
      : range_(overlap(query.survivors, query.window)), weigher_(query.weigher) {}

  __device__ Key order_key(Key key) const { return range_.contains(key) ? key : no_key; }

  __device__ std::uint64_t amount(Key key) const {
    return measure == Measure::count ? 1 : weigher_.weight(value_of(key));
  }

 private:
  KeyRange range_;
  Weigher weigher_;
};

/// A weight in id order, in registers.
class DrawQuery {
 public:
  __device__ explicit DrawQuery(const Query& query)
      : survivors_(query.survivors), window_(query.window), weigher_(query.weigher) {}

  __device__ Key order_key(Key key) const {
    const Key by_id = make_key(0, token_of(key));
    return survivors_.contains(key) && window_.contains(by_id) ? by_id : no_key;
  }

  __device__ std::uint64_t amount(Key key) const { return weigher_.weight(value_of(key)); }

 private:
  KeyRange survivors_;
  KeyRange window_;
  Weigher weigher_;
};

struct AnyQuery {
  const Query& query;

  __device__ Key order_key(Key key) const { return order_key_in(query, key); }
  __device__ std::uint64_t amount(Key key) const { return amount_in(query, key); }
};

}  // namespace tombola::kernels::cuda
