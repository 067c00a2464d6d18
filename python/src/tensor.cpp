#include "python/src/tensor.hpp"

namespace tombola::python {
namespace {

using nb::dlpack::dtype_code;

constexpr nb::dlpack::dtype float_type(dtype_code code, std::uint8_t bits) {
  return {static_cast<std::uint8_t>(code), bits, 1};
}

std::string shape_text(std::int64_t rows, std::int64_t columns) {
  return std::to_string(rows) + " x " + std::to_string(columns);
}

}  // namespace

std::vector<std::int32_t> narrowed(const char* field, const Integers& values) {
  std::vector<std::int32_t> narrow(values.size());
  for (std::size_t i = 0; i < narrow.size(); ++i) {
    const std::int64_t value = values.data()[i];
    if (!std::in_range<std::int32_t>(value)) {
      refuse(field, std::to_string(value) + " does not fit 32 bits");
    }
    narrow[i] = static_cast<std::int32_t>(value);
  }
  return narrow;
}

nb::ndarray<nb::ro> imported(const char* field, nb::handle source, Access access) {
  nb::ndarray<nb::ro> array;
  if (access == Access::write) {
    nb::ndarray<> writable;
    if (!nb::try_cast(source, writable, false)) refuse(field, "must be a writable DLPack array");
    array = nb::ndarray<nb::ro>(writable);
  } else if (!nb::try_cast(source, array, false)) {
    refuse(field, "must be an array that supports DLPack");
  }
  const int device = array.device_type();
  if (device != nb::device::cpu::value && device != nb::device::cuda_host::value &&
      memory_of(array) != Memory::device) {
    refuse(field, "must be on the CPU or on a CUDA device");
  }
  if (array.size() > 0 && array.data() == nullptr) refuse(field, "has no memory");
  return array;
}

Tensor::Tensor(const char* field, nb::handle source, Access access) : field_(field) {
  if (source.is_none()) return;
  array_ = imported(field, source, access);
  if (array_.ndim() != 1 && array_.ndim() != 2) {
    refuse(field, "must have 1 or 2 dimensions, and has " + std::to_string(array_.ndim()));
  }
  if (array_.size() > 0 && columns() > 1 && array_.stride(array_.ndim() - 1) != 1) {
    refuse(field, "the entries of a row must be adjacent");
  }
}

std::int64_t Tensor::rows() const { return array_.ndim() == 2 ? array_.shape_ptr()[0] : 1; }

std::int64_t Tensor::columns() const { return array_.shape_ptr()[array_.ndim() - 1]; }

Memory memory_of(const nb::ndarray<nb::ro>& array) {
  const int device = array.device_type();
  const bool cuda = device == nb::device::cuda::value || device == nb::device::cuda_managed::value;
  return cuda ? Memory::device : Memory::host;
}

void Tensor::require(nb::dlpack::dtype dtype, std::int64_t rows, std::int64_t columns) const {
  if (!*this) return;
  if (array_.dtype() != dtype) {
    refuse(field_, dtype == nb::dtype<float>() ? "must be float32" : "must be int32");
  }
  if (this->rows() != rows || this->columns() != columns) {
    refuse(field_, "must be " + shape_text(rows, columns) + ", and is " +
                       shape_text(this->rows(), this->columns()));
  }
  if (row_stride() != columns) refuse(field_, "must be contiguous");
}

void Tensor::require(Memory memory) const {
  if (!*this || this->memory() == memory) return;
  refuse(field_, memory == Memory::host ? "must be on the CPU, as the logits are"
                                        : "must be on the CUDA device");
}

DType float_type_of(const char* field, const nb::ndarray<nb::ro>& array) {
  if (array.dtype() == float_type(dtype_code::Float, 32)) return DType::f32;
  if (array.dtype() == float_type(dtype_code::Float, 16)) return DType::f16;
  if (array.dtype() == float_type(dtype_code::Bfloat, 16)) return DType::bf16;
  refuse(field, "must be float32, float16 or bfloat16");
}

Logits Tensor::logits(std::int32_t vocabulary_size, std::uintptr_t stream) {
  if (!*this) refuse(field_, "is None");
  if (columns() < vocabulary_size) {
    refuse(field_, "a row has " + std::to_string(columns()) + " entries, and the vocabulary " +
                       std::to_string(vocabulary_size));
  }
  if (!std::in_range<std::int32_t>(rows())) refuse(field_, "has too many rows");
  Logits view{.data = array_.data(),
              .rows = static_cast<std::int32_t>(rows()),
              .row_stride = row_stride(),
              .dtype = float_type_of(field_, array_),
              .memory = memory(),
              .stream = stream_of(stream)};
  if (view.row_stride >= vocabulary_size) return view;

  // A broadcast or reversed array has a stride that `Logits` cannot express.
  const auto stride_bytes = view.row_stride * static_cast<std::int64_t>(array_.itemsize());
  row_pointers_.clear();
  for (std::int64_t row = 0; row < view.rows; ++row) {
    row_pointers_.push_back(static_cast<const std::byte*>(view.data) + row * stride_bytes);
  }
  view.row_pointers = row_pointers_;
  return view;
}

}  // namespace tombola::python
