#pragma once

#include "kernels/cpu/buffer.hpp"

namespace tombola::kernels {

/// The order keys and amounts of some tokens under one query.
class Measured {
 public:
  explicit Measured(const Routines& routines) : routines_(routines) {}

  void reserve(std::int32_t capacity);

  /// A token that the query does not contain gets zero for both.
  void take(const Run& run, const Query& query);

  std::span<Key> keys() const { return {keys_.data(), count_}; }
  std::span<const std::uint64_t> amounts() const { return {amounts_.data(), count_}; }
  std::uint64_t total() const;

  /// The first key, in descending order, at which the amounts reach `wanted`, which is not 0, or
  /// `no_key` if they fall short. It uses the entries up.
  Key select(std::uint64_t wanted);

 private:
  const Routines& routines_;
  Buffer<Key> keys_;
  Buffer<std::uint64_t> amounts_;
  std::size_t count_ = 0;
};

}  // namespace tombola::kernels
