#pragma once

#include <cstddef>
#include <vector>

namespace tombola::kernels {

/// Makes room for one more element. Doubling would break the bound on memory per history token.
template <class T>
void grow_tightly(std::vector<T>& values, std::size_t least_step = 16) {
  if (values.size() == values.capacity()) {
    values.reserve(values.size() + values.size() / 8 + least_step);
  }
}

template <class T>
void push_tightly(std::vector<T>& values, const T& value) {
  grow_tightly(values);
  values.push_back(value);
}

template <class T>
std::size_t heap_bytes(const std::vector<T>& values) {
  return values.capacity() * sizeof(T);
}

inline std::size_t heap_bytes(const std::vector<bool>& bits) { return bits.capacity() / 8; }

}  // namespace tombola::kernels
