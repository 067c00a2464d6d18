#pragma once

#include <memory>

#include "kernels/cpu/isa.hpp"
#include "kernels/history/edit_table.hpp"
#include "kernels/stages/draw_input.hpp"
#include "tombola/logits.hpp"

namespace tombola::kernels {

class SearchedRow;

/// One row in host memory, with what is to be done to it.
struct CpuRow {
  const void* logits = nullptr;
  DType dtype = DType::f32;
  std::int32_t vocabulary_size = 0;
  const std::int32_t* mask = nullptr;
  const EditTable* edits = nullptr;
  EditRule rule;
};

/// The CPU kernels and their scratch memory, which grows to fit and is then reused. Each thread
/// needs its own.
class CpuBackend {
 public:
  /// `scalar` selects the plain twin of every vector routine.
  explicit CpuBackend(bool scalar = false);
  /// `isa` is one of `supported_isas()`.
  explicit CpuBackend(Isa isa);
  ~CpuBackend();

  /// `top` has room for `input.program.top_logprobs` entries.
  DrawResult draw(const CpuRow& row, const DrawInput& input, TokenLogprob* top);

  /// Writes the edited row over `row.logits`. NaNs stay, and a finite logit stays finite.
  static void edit_in_place(const CpuRow& row);

 private:
  std::unique_ptr<SearchedRow> row_;
};

}  // namespace tombola::kernels
