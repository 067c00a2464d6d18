#pragma once

#include "python/src/tensor.hpp"
#include "tombola/array_step.hpp"

namespace tombola::python {

/// An array step, with the DLPack arrays that it borrows for the call.
class LentArrays {
 public:
  /// `arrays` has the other arguments of `Sampler.step`, by name.
  LentArrays(nb::handle logits, std::uintptr_t stream, const nb::dict& arrays,
             std::int32_t vocabulary_size);

  const ArrayStep& step() const { return step_; }

 private:
  using Array = nb::ndarray<nb::ro>;

  /// Invalid if the argument was not given.
  const Array& take(const char* field, Access access, bool is_contiguous = true);
  tombola::Integers integers(const char* field, const Array& array, std::int64_t count);
  void lend_drafts(std::int32_t vocabulary_size);
  void lend_outputs(std::int32_t vocabulary_size);

  /// An output with `*width` items for each of `rows`. If that is 0, the array's last dimension
  /// sets it.
  template <class T>
  T* output(const char* field, std::int64_t rows, std::int32_t* width = nullptr);

  const nb::dict& given_;
  std::size_t taken_ = 0;
  Tensor logits_;
  std::array<Array, 21> arrays_;
  ArrayStep step_;
};

}  // namespace tombola::python
