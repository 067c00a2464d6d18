#include "kernels/cpu/cpu_draw.hpp"

#include "kernels/cpu/literal_row.hpp"
#include "kernels/draw.hpp"

namespace tombola::kernels {

struct CpuDrawer::Scratch {};

CpuDrawer::CpuDrawer(bool /*scalar*/) {}
CpuDrawer::~CpuDrawer() = default;

DrawResult CpuDrawer::draw(const CpuRow& row, const DrawInput& input, TokenLogprob* top) {
  LiteralRow literal(row);
  return kernels::draw(literal, input, top);
}

void CpuDrawer::edit_in_place(const CpuRow& row) {
  for (Token token = 0; token < row.vocabulary_size; ++token) {
    float value = load_logit(row.logits, row.dtype, token);
    if (std::isnan(value)) continue;
    value = row.rule.apply(smaller(value, FLT_MAX), row.edits ? row.edits->get(token) : Edit{});
    if (row.mask != nullptr && ((row.mask[token / 32] >> (token % 32)) & 1) == 0) value = -infinity;
    store_logit(const_cast<void*>(row.logits), row.dtype, token, value);
  }
}

}  // namespace tombola::kernels
