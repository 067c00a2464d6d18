#pragma once

// Rows that are drawn in turn, so that each comes from beyond the core's own caches.

#include <cwchar>
#include <functional>
#include <stdexcept>

#include "bench/rows.hpp"
#include "bench/timing.hpp"

namespace tombola::bench {

/// The rows in rotation take this much, which no L2 cache holds.
inline constexpr std::size_t rotation_bytes = std::size_t{6} << 20;
inline constexpr int our_rows_per_turn = 24;

struct Rows {
  Rows(RowKind row_kind, DType row_dtype)
      : kind(row_kind),
        dtype(row_dtype),
        row_bytes(size_in_bytes(dtype) * kind.vocabulary),
        count(rotation_bytes / row_bytes + 1),
        stored(narrow(make_rows(kind, static_cast<std::int32_t>(count)), dtype)),
        widened(dtype == DType::f32 ? std::vector<float>{} : widen(stored, dtype)) {}

  const void* row(std::size_t index) const { return &stored[index % count * row_bytes]; }

  /// llama.cpp takes only floats.
  const float* floats(std::size_t index) const {
    if (dtype == DType::f32) return static_cast<const float*>(row(index));
    return &widened[index % count * kind.vocabulary];
  }

  RowKind kind;
  DType dtype;
  std::size_t row_bytes;
  std::size_t count;
  std::vector<std::byte> stored;
  std::vector<float> widened;
};

/// The C library's vector search, for a NaN that no row holds.
inline void read_bytes(const void* data, std::size_t bytes) {
  const auto* words = static_cast<const wchar_t*>(data);
  if (std::wmemchr(words, 0x7FFF7FFF, bytes / sizeof(wchar_t)) != nullptr) {
    throw std::runtime_error("a row holds a NaN");
  }
}

inline void read_row(const Rows& rows, std::size_t index) {
  read_bytes(rows.row(index), rows.row_bytes);
}

/// A turn gives its median row, and the next turn goes on from there. All rows are read first, so
/// that each contender finds them in the same caches, however long the one before it took.
inline Contender per_row(const Rows& rows, int rows_per_turn,
                         std::function<void(std::size_t)> work) {
  return [&rows, rows_per_turn, work = std::move(work), next = std::size_t{1}]() mutable {
    for (std::size_t i = 0; i < rows.count; ++i) read_row(rows, next + i);
    std::vector<double> times_us(rows_per_turn);
    for (double& time_us : times_us) time_us = wall_time_us([&] { work(next++); });
    return median(std::move(times_us));
  };
}

}  // namespace tombola::bench
