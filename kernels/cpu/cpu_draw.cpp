#include "kernels/cpu/cpu_draw.hpp"

#include "kernels/cpu/searched_row.hpp"
#include "kernels/stages/draw.hpp"

namespace tombola::kernels {
namespace {

const Routines& routines_for(Isa isa) {
  const Routines* routines = vector_routines(isa);
  return routines != nullptr ? *routines : scalar_routines();
}

}  // namespace

CpuBackend::CpuBackend(bool scalar) : CpuBackend(scalar ? Isa::scalar : supported_isas().back()) {}

CpuBackend::CpuBackend(Isa isa) : row_(std::make_unique<SearchedRow>(routines_for(isa))) {}

CpuBackend::~CpuBackend() = default;

DrawResult CpuBackend::draw(const CpuRow& row, const DrawInput& input, TokenLogprob* top) {
  row_->bind(row);
  return kernels::draw(*row_, input, top);
}

void CpuBackend::edit_in_place(const CpuRow& row) {
  void* const logits = const_cast<void*>(row.logits);
  const auto apply = [&](Token token, const Edit& edit) {
    const float logit = load_logit(logits, row.dtype, token);
    if (std::isnan(logit)) return;
    store_logit(logits, row.dtype, token, row.rule.apply(smaller(logit, FLT_MAX), edit));
  };
  for (Token base = 0; base < row.vocabulary_size; base += block_size) {
    const auto* edits = row.edits != nullptr ? row.edits->block(base / block_size) : nullptr;
    if (edits != nullptr) {
      for_each_edit(*edits, [&](int offset, const Edit& edit) { apply(base + offset, edit); });
    }
    if (row.mask == nullptr && !row.rule.only_allowed) continue;
    const BlockMask mask = mask_of(row, base / block_size);
    for (int i = 0; i < smaller(block_size, row.vocabulary_size - base); ++i) {
      if (((mask[i / 32] >> (i % 32)) & 1) == 0) apply(base + i, {.marks = Edit::banned});
    }
  }
}

}  // namespace tombola::kernels
