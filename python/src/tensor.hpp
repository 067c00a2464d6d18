#pragma once

#include "python/src/binding.hpp"
#include "tombola/logits.hpp"

namespace tombola::python {

enum class Access : std::uint8_t { read, write };

/// An array from DLPack, on the CPU or a CUDA device. `field` names it in errors.
nb::ndarray<nb::ro> imported(const char* field, nb::handle source, Access access);
Memory memory_of(const nb::ndarray<nb::ro>& array);
DType float_type_of(const char* field, const nb::ndarray<nb::ro>& array);

/// A vector or a matrix from DLPack, which it keeps alive. A vector counts as one row.
class Tensor {
 public:
  Tensor() = default;
  /// `None` gives an absent tensor. `field` names it in errors, and must be a literal.
  Tensor(const char* field, nb::handle source, Access access);

  explicit operator bool() const { return array_.is_valid(); }
  std::int64_t rows() const;
  std::int64_t columns() const;
  Memory memory() const { return memory_of(array_); }

  /// Refuses anything but `rows` adjacent rows of `columns` elements.
  template <class T>
  void require(std::int64_t rows, std::int64_t columns) const {
    require(nb::dtype<T>(), rows, columns);
  }
  void require(Memory memory) const;

  /// Null if the tensor is absent.
  template <class T>
  T* row(std::int64_t index) const {
    if (!*this) return nullptr;
    return static_cast<T*>(const_cast<void*>(array_.data())) + index * columns();
  }

  /// The view lasts until the next call.
  Logits logits(std::int32_t vocabulary_size, std::uintptr_t stream);

 private:
  void require(nb::dlpack::dtype dtype, std::int64_t rows, std::int64_t columns) const;
  std::int64_t row_stride() const { return rows() > 1 ? array_.stride(0) : columns(); }

  const char* field_ = "";
  nb::ndarray<nb::ro> array_;
  std::vector<const void*> row_pointers_;
};

inline void* stream_of(std::uintptr_t handle) {
  return reinterpret_cast<void*>(handle);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace tombola::python
