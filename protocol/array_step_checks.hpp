#pragma once

#include <array>
#include <cstddef>

#include "tombola/array_step.hpp"
#include "tombola/params.hpp"
#include "tombola/status.hpp"

namespace tombola {

/// One of the arrays that a step names.
struct StepArray {
  const char* field = "";
  const void* data = nullptr;
  std::size_t count = 0;
  std::size_t item_bytes = 0;
  Memory memory = Memory::host;
  bool written = false;
};

/// Those that are present. It needs no memory of its own, as it is made in every step.
class StepArrays {
 public:
  /// The step's sizes are not negative.
  StepArrays(const ArrayStep& step, std::int32_t vocabulary_size);

  const StepArray* begin() const { return arrays_.data(); }
  const StepArray* end() const { return arrays_.data() + count_; }

 private:
  std::array<StepArray, 21> arrays_;
  std::size_t count_ = 0;
};

constexpr std::size_t size_in_bytes(IntType type) {
  return type == IntType::u8 ? 1 : type == IntType::i32 ? 4 : 8;
}

/// Refuses a request whose results an array step could not give.
Status check_placeable(const Params& params, bool has_processor);

/// Checks all that can be known without reading an array, and fills in the strides and widths that
/// were left at 0.
Result<ArrayStep> checked(ArrayStep step, std::int32_t vocabulary_size);

}  // namespace tombola
