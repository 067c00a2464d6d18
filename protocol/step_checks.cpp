#include "protocol/step_checks.hpp"

#include <string>

#include "protocol/failure.hpp"
#include "protocol/request_checks.hpp"
#include "protocol/step_overlaps.hpp"
#include "protocol/step_path.hpp"
#include "tombola/limits.hpp"

namespace tombola {
namespace {

bool is_known(Memory memory) { return memory == Memory::host || memory == Memory::device; }

/// Out of line, so that the checks of a sound step lie in few cache lines.
[[gnu::cold, gnu::noinline]] Status fault(const char* text) { return invalid(text); }

/// Each `#` in the text stands for the next number.
[[gnu::cold, gnu::noinline]] Status fault(const char* text, std::int64_t first,
                                          std::int64_t second = 0) {
  std::string message = text;
  for (const std::int64_t number : {first, second}) {
    const std::size_t at = message.find('#');
    if (at != std::string::npos) message.replace(at, 1, std::to_string(number));
  }
  return invalid(std::move(message));
}

/// Checks the view, and that it has these rows.
TOMBOLA_STEP_PATH Status check_rows(const Logits& logits, std::int64_t first, std::int64_t count,
                                    std::int32_t vocabulary_size) {
  if (Status status = check_view(logits, vocabulary_size); !status.ok()) return status;
  const auto rows = static_cast<std::int64_t>(row_count(logits));
  if (first < 0 || first + count > rows) {
    return fault("index: row # is not among the # rows of logits",
                 first < 0 ? first : first + count - 1, rows);
  }
  for (std::int64_t row = first; row < first + count; ++row) {
    const void* address = row_address(logits, static_cast<std::size_t>(row), vocabulary_size);
    if (address == nullptr) return fault("logits.row_pointers: entry # is null", row);
    if (reinterpret_cast<std::uintptr_t>(address) % size_in_bytes(logits.dtype) != 0) {
      return fault("logits: row # is not aligned to its type", row);
    }
  }
  return {};
}

TOMBOLA_STEP_PATH Status check_row(const Step& step, const Row& row, std::int32_t vocabulary_size) {
  if (!row.draft.empty() && (!step.commit || step.proposal)) {
    return fault("draft: needs a step that commits and is not a proposal");
  }
  if (row.forced_token) {
    if (!row.draft.empty()) return fault("forced_token: cannot go with a draft");
    if (*row.forced_token < 0 || *row.forced_token >= vocabulary_size) {
      return fault("forced_token: # is outside the vocabulary of # tokens", *row.forced_token,
                   vocabulary_size);
    }
  }
  if (row.mask != nullptr && step.mask_memory == Memory::device &&
      step.logits.memory == Memory::host) {
    return fault("mask_memory: a mask on the device needs device logits");
  }
  return check_rows(step.logits, row.index, std::ssize(row.draft) + 1, vocabulary_size);
}

/// The name of a field that is set and that only a draw would use, or null.
const char* field_for_a_draw(const Row& row) {
  if (!row.draft.empty()) return "draft";
  if (row.probabilities != nullptr) return "probabilities";
  if (row.processed_logprob != nullptr) return "processed_logprob";
  if (row.entropy != nullptr) return "entropy";
  if (row.sampling_mask != nullptr) return "sampling_mask";
  return row.forced_token ? "forced_token" : nullptr;
}

}  // namespace

TOMBOLA_STEP_PATH Status check_view(const Logits& logits, std::int32_t vocabulary_size) {
  if (logits.dtype > DType::bf16) return fault("logits.dtype: unknown type");
  if (!is_known(logits.memory)) return fault("logits.memory: unknown memory");
  if (!logits.row_pointers.empty()) return {};
  if (logits.data == nullptr) return fault("logits.data: is null");
  if (logits.rows < 0) return fault("logits.rows: is negative");
  if (logits.row_stride != 0 && logits.row_stride < vocabulary_size) {
    return fault("logits.row_stride: must be 0 or at least the vocabulary's size, #",
                 vocabulary_size);
  }
  return {};
}

std::size_t row_count(const Logits& logits) {
  return logits.row_pointers.empty() ? static_cast<std::size_t>(logits.rows)
                                     : logits.row_pointers.size();
}

TOMBOLA_STEP_PATH const void* row_address(const Logits& logits, std::size_t row,
                                          std::int32_t vocabulary_size) {
  if (!logits.row_pointers.empty()) return logits.row_pointers[row];
  const auto stride =
      static_cast<std::size_t>(logits.row_stride == 0 ? vocabulary_size : logits.row_stride);
  return static_cast<const std::byte*>(logits.data) + row * stride * size_in_bytes(logits.dtype);
}

TOMBOLA_STEP_PATH Status check_step(const Step& step, std::int32_t vocabulary_size) {
  if (!is_known(step.logits.memory)) return fault("logits.memory: unknown memory");
  if (!is_known(step.mask_memory)) return fault("mask_memory: unknown memory");
  if (step.logits.memory == Memory::host) {
    if (step.device_tokens != nullptr) return fault("device_tokens: needs device logits");
    if (step.launch_graph) return fault("launch_graph: needs device logits");
  }
  for (const Row& row : step.rows) {
    if (Status status = check_row(step, row, vocabulary_size); !status.ok()) return status;
  }
  return check_draw_overlaps(step, vocabulary_size);
}

Status check_edit_step(const Step& step, std::int32_t vocabulary_size) {
  if (step.device_tokens != nullptr) return invalid("device_tokens: edit_in_place draws nothing");
  if (step.launch_graph) return invalid("launch_graph: edit_in_place draws nothing");
  for (const Row& row : step.rows) {
    if (const char* field = field_for_a_draw(row); field != nullptr) {
      return invalid(std::string(field) + ": edit_in_place draws nothing");
    }
  }
  return check_edit_overlaps(step, vocabulary_size);
}

Status check_score(const Logits& logits, std::span<const Token> tokens, std::int32_t top,
                   std::int32_t vocabulary_size) {
  if (top < 0) return invalid("top: is negative");
  if (top > limits::max_top_logprobs) {
    return past_limit("top", "max_top_logprobs", limits::max_top_logprobs);
  }
  if (tokens.empty()) return {};
  if (Status status = check_tokens("tokens", tokens, vocabulary_size); !status.ok()) return status;
  return check_rows(logits, 0, std::ssize(tokens), vocabulary_size);
}

Status check_tokens(const char* field, std::span<const Token> tokens,
                    std::int32_t vocabulary_size) {
  for (const Token token : tokens) {
    if (token >= 0 && token < vocabulary_size) continue;
    return invalid(std::string(field) + ": " + std::to_string(token) +
                   " is outside the vocabulary of " + std::to_string(vocabulary_size) + " tokens");
  }
  return {};
}

}  // namespace tombola
