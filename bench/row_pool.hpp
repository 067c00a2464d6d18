#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "bench/rows.hpp"
#include "tombola/params.hpp"

namespace tombola::bench {

/// A few rows that stand for any number: row `i` is the pool's row `i % size`.
class RowPool {
 public:
  static constexpr std::size_t size = 8;

  RowPool(RowKind kind, DType dtype);

  DType dtype() const { return dtype_; }
  std::span<const std::byte> bytes() const { return bytes_; }
  std::span<const std::byte> row(std::size_t index) const;

  /// For a peer, whose random numbers are not ours. Throws unless `tokens[i]` survives temperature,
  /// top_k, top_p and min_p in row `i`, and the tokens are about as likely as fair draws would be.
  void check_draws(std::span<const Token> tokens, const Params& params);

 private:
  struct Ranking {
    std::vector<float> by_id;
    std::vector<float> by_rank;
    std::vector<double> mass_before;  ///< By rank, and the total at the end.
    double temperature = 0;           ///< That of `mass_before`.
  };

  const Ranking& ranking(std::size_t index, double temperature);

  DType dtype_;
  std::vector<std::byte> bytes_;
  std::vector<Ranking> rankings_{size};
};

}  // namespace tombola::bench
