#include "python/src/array_step.hpp"

#include "protocol/mask.hpp"

namespace tombola::python {
namespace {

using Array = nb::ndarray<nb::ro>;

std::int64_t last_dimension(const Array& array) {
  return array.ndim() == 0 ? 1 : array.shape_ptr()[array.ndim() - 1];
}

/// Whether the dimensions before `end` step evenly through items that lie `stride` apart.
bool is_dense(const Array& array, std::size_t end, std::int64_t stride) {
  for (std::size_t i = end; i-- > 0; stride *= array.shape_ptr()[i]) {
    if (array.shape(i) > 1 && array.stride(i) != stride) return array.size() == 0;
  }
  return true;
}

void require_size(const char* field, const Array& array, std::int64_t count) {
  if (std::cmp_equal(array.size(), count)) return;
  refuse(field,
         "must have " + std::to_string(count) + " items, and has " + std::to_string(array.size()));
}

std::int32_t narrow(const char* field, std::int64_t count) {
  if (!std::in_range<std::int32_t>(count)) refuse(field, "is too large");
  return static_cast<std::int32_t>(count);
}

IntType int_type_of(const char* field, const Array& array) {
  if (array.dtype() == nb::dtype<std::int32_t>()) return IntType::i32;
  if (array.dtype() == nb::dtype<std::int64_t>()) return IntType::i64;
  if (array.dtype() == nb::dtype<bool>() || array.dtype() == nb::dtype<std::uint8_t>()) {
    return IntType::u8;
  }
  refuse(field, "must be int32, int64, uint8 or bool");
}

void require_beside(const char* field, const Array& array, const Logits& logits) {
  if (memory_of(array) != logits.memory) refuse(field, "must be where the logits are");
}

}  // namespace

LentArrays::LentArrays(nb::handle logits, std::uintptr_t stream, const nb::dict& arrays,
                       std::int32_t vocabulary_size)
    : given_(arrays), logits_("logits", logits, Access::read) {
  step_.logits = logits_.logits(vocabulary_size, stream);
  const Array& slots = take("slots", Access::read);
  if (!slots.is_valid()) refuse("slots", "is None");
  step_.size = narrow("slots", static_cast<std::int64_t>(slots.size()));
  if (step_.size == 0) return;
  step_.slots = integers("slots", slots, step_.size);
  step_.skip = integers("skip", take("skip", Access::read), step_.size);
  step_.index = integers("index", take("index", Access::read), step_.size);
  lend_drafts(vocabulary_size);

  const std::int64_t positions = std::int64_t{step_.size} * (step_.draft_width + 1);
  if (step_.index.data == nullptr && logits_.rows() != positions) {
    refuse("logits", "has " + std::to_string(logits_.rows()) + " rows, and the step needs " +
                         std::to_string(positions) + "; give `index` to choose among them");
  }
  if (const Array& mask = take("mask", Access::read); mask.is_valid()) {
    if (mask.dtype() != nb::dtype<std::int32_t>()) refuse("mask", "must be int32");
    step_.mask_words = std::max(narrow("mask", last_dimension(mask)), 1);
    require_size("mask", mask, positions * step_.mask_words);
    step_.mask = static_cast<const std::int32_t*>(mask.data());
    step_.mask_memory = memory_of(mask);
  }
  lend_outputs(vocabulary_size);
}

const Array& LentArrays::take(const char* field, Access access, bool is_contiguous) {
  // The last of the arrays is never filled.
  PyObject* const source =
      taken_ < given_.size() ? PyDict_GetItemString(given_.ptr(), field) : nullptr;
  if (source == nullptr) return arrays_.back();
  const Array& array = arrays_.at(taken_++) = imported(field, source, access);
  if (is_contiguous && !is_dense(array, array.ndim(), 1)) refuse(field, "must be contiguous");
  return array;
}

tombola::Integers LentArrays::integers(const char* field, const Array& array, std::int64_t count) {
  if (!array.is_valid()) return {};
  require_size(field, array, count);
  return {count > 0 ? array.data() : nullptr, int_type_of(field, array), memory_of(array)};
}

void LentArrays::lend_drafts(std::int32_t vocabulary_size) {
  const Array& drafts = take("drafts", Access::read);
  if (drafts.is_valid()) {
    if (drafts.ndim() != 2) refuse("drafts", "must have a row for each slot");
    step_.draft_width = narrow("drafts", last_dimension(drafts));
  }
  const std::int64_t nodes = std::int64_t{step_.size} * step_.draft_width;
  step_.drafts = integers("drafts", drafts, nodes);
  step_.parents = integers("parents", take("parents", Access::read), nodes);

  const auto lend_rows = [&](const char* field) -> const Array& {
    const Array& rows = take(field, Access::read, false);
    if (!rows.is_valid()) return rows;
    require_beside(field, rows, step_.logits);
    if (rows.ndim() < 2 || last_dimension(rows) < vocabulary_size) {
      refuse(field, "must have a row as long as the vocabulary for each draft token");
    }
    require_size(field, rows, nodes * last_dimension(rows));
    const std::size_t last = rows.ndim() - 1;
    step_.draft_stride = nodes > 1 ? rows.stride(rows.shape(last - 1) > 1 ? last - 1 : 0) : 0;
    const bool is_even =
        nodes <= 1 || (step_.draft_stride > 0 && is_dense(rows, last, step_.draft_stride));
    if (!is_even || (vocabulary_size > 1 && rows.stride(last) != 1)) {
      refuse(field, "its rows must be evenly spaced, and the entries of a row adjacent");
    }
    return rows;
  };
  if (const Array& rows = lend_rows("draft_probabilities"); rows.is_valid() && nodes > 0) {
    if (rows.dtype() != nb::dtype<float>()) refuse("draft_probabilities", "must be float32");
    step_.draft_probabilities = static_cast<const float*>(rows.data());
  }
  if (const Array& rows = lend_rows("draft_logits"); rows.is_valid() && nodes > 0) {
    step_.draft_dtype = float_type_of("draft_logits", rows);
    step_.draft_logits = rows.data();
  }
}

template <class T>
T* LentArrays::output(const char* field, std::int64_t rows, std::int32_t* width) {
  const Array& array = take(field, Access::write);
  if (!array.is_valid()) return nullptr;
  require_beside(field, array, step_.logits);
  if (array.dtype() != nb::dtype<T>()) {
    refuse(field, std::is_same_v<T, float> ? "must be float32" : "must be int32");
  }
  if (width != nullptr && *width == 0) *width = narrow(field, last_dimension(array));
  require_size(field, array, rows * (width != nullptr ? *width : 1));
  return array.size() > 0 ? static_cast<T*>(const_cast<void*>(array.data())) : nullptr;
}

void LentArrays::lend_outputs(std::int32_t vocabulary_size) {
  const std::int64_t positions = std::int64_t{step_.size} * (step_.draft_width + 1);
  const Array& tokens = take("tokens", Access::write);
  if (!tokens.is_valid()) refuse("tokens", "is None");
  require_beside("tokens", tokens, step_.logits);
  step_.token_type = integers("tokens", tokens, positions).type;
  if (step_.token_type == IntType::u8) refuse("tokens", "must be int32 or int64");
  step_.tokens = const_cast<void*>(tokens.data());
  step_.counts = output<std::int32_t>("counts", step_.size);
  step_.status = reinterpret_cast<EntryStatus*>(output<std::int32_t>("status", step_.size));
  step_.path = output<std::int32_t>("path", positions);
  step_.logprobs = output<float>("logprobs", positions);
  step_.ranks = output<std::int32_t>("ranks", positions);
  step_.top_tokens = output<Token>("top_tokens", positions, &step_.top_width);
  step_.top_logprobs = output<float>("top_logprobs", positions, &step_.top_width);
  step_.token_logprobs = output<float>("token_logprobs", positions, &step_.named_width);
  step_.processed_logprob = output<float>("processed_logprob", positions);
  step_.entropy = output<float>("entropy", positions);
  auto words = static_cast<std::int32_t>(mask_words(vocabulary_size));
  step_.sampling_mask = output<std::int32_t>("sampling_mask", positions, &words);
}

}  // namespace tombola::python
