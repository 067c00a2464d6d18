#pragma once

#include <cstddef>
#include <memory>
#include <new>

#include "kernels/cpu/routines.hpp"

namespace tombola::kernels {

/// Scratch memory. It is not initialised, so the pages that only a rare row needs cost nothing.
template <class T>
class Buffer {
 public:
  /// Makes room for `count` values and a vector more. The contents may be lost.
  void reserve(std::int32_t count) {
    if (count <= capacity_) return;
    const std::size_t bytes = (static_cast<std::size_t>(count) + max_lanes) * sizeof(T);
    values_.reset(static_cast<T*>(::operator new(bytes, cache_line)));
    capacity_ = count;
  }

  T* data() const { return values_.get(); }
  T& operator[](std::ptrdiff_t index) const { return values_.get()[index]; }

 private:
  static constexpr std::align_val_t cache_line{64};

  struct Release {
    void operator()(T* values) const { ::operator delete(values, cache_line); }
  };

  std::unique_ptr<T, Release> values_;
  std::int32_t capacity_ = 0;
};

/// Some of a row's tokens, in id order.
struct TokenList {
  Buffer<float> logits;
  Buffer<Token> tokens;
  std::int32_t count = 0;

  void reserve(std::int32_t capacity) {
    logits.reserve(capacity);
    tokens.reserve(capacity);
  }

  /// Ends the list after `size` tokens, with the padding that a `Run` needs.
  void close(std::int32_t size) {
    count = size;
    for (int i = 0; i < max_lanes; ++i) {
      logits[size + i] = -infinity;
      tokens[size + i] = 0;
    }
  }

  ListEnd from(std::int32_t index) const { return {&logits[index], &tokens[index]}; }
  Run run() const { return {logits.data(), tokens.data(), 0, count}; }
};

}  // namespace tombola::kernels
