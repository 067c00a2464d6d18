#include "protocol/array_step_checks.hpp"

#include <string>

#include "protocol/failure.hpp"
#include "protocol/mask.hpp"
#include "protocol/request_checks.hpp"
#include "protocol/step_checks.hpp"
#include "tombola/limits.hpp"

namespace tombola {
namespace {

/// Far above any memory, and low enough that no size computed from it overflows.
constexpr std::int64_t max_stride = std::int64_t{1} << 31;

[[gnu::cold]] Status fault(const char* field, const char* reason, const char* other = "") {
  return invalid(std::string(field) + ": " + reason + other);
}

Status check_sizes(const ArrayStep& step, std::int32_t vocabulary_size) {
  if (step.size < 0) return fault("size", "is negative");
  if (step.draft_width < 0) return fault("draft_width", "is negative");
  if (step.draft_width > limits::max_draft_length) {
    return past_limit("draft_width", "max_draft_length", limits::max_draft_length);
  }
  if (std::int64_t{step.size} * (step.draft_width + 1) > limits::max_device_rows) {
    return past_limit("size", "max_device_rows", limits::max_device_rows);
  }
  if (step.mask_words < 0) return fault("mask_words", "is negative");
  if (step.top_width < 0) return fault("top_width", "is negative");
  if (step.top_width > limits::max_top_logprobs) {
    return past_limit("top_width", "max_top_logprobs", limits::max_top_logprobs);
  }
  if (step.named_width < 0) return fault("named_width", "is negative");
  if (step.logits.row_stride > max_stride) return fault("logits.row_stride", "is too large");
  if (step.draft_stride < vocabulary_size || step.draft_stride > max_stride) {
    return fault("draft_stride", "must be 0, or from the vocabulary's size to 2^31");
  }
  return {};
}

Status check_fields(const ArrayStep& step) {
  if (!step.logits.row_pointers.empty()) {
    return fault("logits.row_pointers", "an array step needs logits with a stride");
  }
  if (step.slots.data == nullptr) return fault("slots", "is null");
  if (step.tokens == nullptr) return fault("tokens", "is null");
  if (step.token_type > IntType::i64) return fault("token_type", "must be i32 or i64");
  if (step.draft_dtype > DType::bf16) return fault("draft_dtype", "unknown type");
  for (const Integers* each : {&step.slots, &step.skip, &step.index, &step.drafts, &step.parents}) {
    if (each->type > IntType::u8) return fault("type", "unknown type of integer");
  }
  if ((step.drafts.data != nullptr) != (step.draft_width > 0)) {
    return fault("drafts", "must be set if and only if draft_width is above 0");
  }
  const bool rejects = step.draft_probabilities != nullptr || step.draft_logits != nullptr;
  const char* const distribution =
      step.draft_logits != nullptr ? "draft_logits" : "draft_probabilities";
  if (step.draft_probabilities != nullptr && step.draft_logits != nullptr) {
    return fault("draft_logits", "cannot go with draft_probabilities");
  }
  if (step.draft_width == 0 && (rejects || step.parents.data != nullptr)) {
    return fault(rejects ? distribution : "parents", "needs drafts");
  }
  if (rejects && step.parents.data != nullptr) {
    return fault(distribution, "rejection sampling is for chains, and cannot go with parents");
  }
  if ((step.top_tokens != nullptr || step.top_logprobs != nullptr) != (step.top_width > 0)) {
    return fault("top_width", "must be above 0 if and only if top_tokens or top_logprobs is set");
  }
  if ((step.token_logprobs != nullptr) != (step.named_width > 0)) {
    return fault("named_width", "must be above 0 if and only if token_logprobs is set");
  }
  if (step.index.data == nullptr && step.logits.rows < step.size * (step.draft_width + 1)) {
    return fault("logits.rows", "without an index, each position needs a row");
  }
  return {};
}

bool overlap(const StepArray& a, const StepArray& b) {
  const auto begin = [](const StepArray& each) {
    return reinterpret_cast<std::uintptr_t>(each.data);
  };
  return begin(a) < begin(b) + b.count * b.item_bytes &&
         begin(b) < begin(a) + a.count * a.item_bytes;
}

Status check_arrays(const StepArrays& arrays, Memory logits_memory) {
  for (const StepArray& array : arrays) {
    if (array.memory > Memory::device) return fault(array.field, "unknown memory");
    if (array.memory == Memory::device && logits_memory == Memory::host) {
      return fault(array.field, "an array on the device needs device logits");
    }
    if ((reinterpret_cast<std::uintptr_t>(array.data) & (array.item_bytes - 1)) != 0) {
      return fault(array.field, "the pointer is not aligned to its element type");
    }
    if (!array.written) continue;
    for (const StepArray& other : arrays) {
      if (&other == &array || !overlap(array, other)) continue;
      return fault(array.field, "is written, so it may not overlap ", other.field);
    }
  }
  return {};
}

}  // namespace

StepArrays::StepArrays(const ArrayStep& step, std::int32_t vocabulary_size) {
  const auto entries = static_cast<std::size_t>(step.size);
  const std::size_t nodes = entries * step.draft_width;
  const std::size_t positions = entries + nodes;
  const Memory home = step.logits.memory;
  const auto add = [&](const StepArray& array) {
    if (array.data != nullptr && array.count > 0) arrays_.at(count_++) = array;
  };
  const auto add_integers = [&](const char* field, const Integers& array, std::size_t count) {
    add({field, array.data, count, size_in_bytes(array.type), array.memory});
  };
  const auto add_output = [&](const char* field, const void* data, std::size_t count) {
    add({field, data, count, sizeof(std::int32_t), home, true});
  };
  const auto items_in = [&](std::size_t rows, std::int64_t stride) {
    return rows == 0 ? 0 : (rows - 1) * stride + vocabulary_size;
  };
  add({"logits", step.logits.data, items_in(step.logits.rows, step.logits.row_stride),
       size_in_bytes(step.logits.dtype), home});
  add_integers("slots", step.slots, entries);
  add_integers("skip", step.skip, entries);
  add_integers("index", step.index, entries);
  add_integers("drafts", step.drafts, nodes);
  add_integers("parents", step.parents, nodes);
  add({"mask", step.mask, positions * step.mask_words, sizeof(std::int32_t), step.mask_memory});
  const std::size_t draft_items = items_in(nodes, step.draft_stride);
  add({"draft_probabilities", step.draft_probabilities, draft_items, sizeof(float), home});
  add({"draft_logits", step.draft_logits, draft_items, size_in_bytes(step.draft_dtype), home});
  add({"tokens", step.tokens, positions, size_in_bytes(step.token_type), home, true});
  add_output("counts", step.counts, entries);
  add_output("status", step.status, entries);
  add_output("path", step.path, positions);
  add_output("logprobs", step.logprobs, positions);
  add_output("ranks", step.ranks, positions);
  add_output("top_tokens", step.top_tokens, positions * step.top_width);
  add_output("top_logprobs", step.top_logprobs, positions * step.top_width);
  add_output("token_logprobs", step.token_logprobs, positions * step.named_width);
  add_output("processed_logprob", step.processed_logprob, positions);
  add_output("entropy", step.entropy, positions);
  add_output("sampling_mask", step.sampling_mask, positions * mask_words(vocabulary_size));
}

Status check_placeable(const Params& params, bool has_processor) {
  if (has_processor) return fault("processor", "a sequence in a slot takes masks from its steps");
  if (params.beam_width > 1) return fault("beam_width", "a beam search cannot take slots");
  if (const std::int32_t top = params.logprobs.value_or(0);
      top < 0 || top > limits::max_top_logprobs) {
    return past_limit("logprobs", "max_top_logprobs", limits::max_top_logprobs);
  }
  if (std::ssize(params.logprob_token_ids) > limits::max_named_tokens_in_slot) {
    return past_limit("logprob_token_ids", "max_named_tokens_in_slot",
                      limits::max_named_tokens_in_slot);
  }
  return {};
}

Result<ArrayStep> checked(ArrayStep step, std::int32_t vocabulary_size) {
  if (step.logits.row_stride == 0) step.logits.row_stride = vocabulary_size;
  if (step.draft_stride == 0) step.draft_stride = vocabulary_size;
  if (step.mask_words == 0) step.mask_words = static_cast<int>(mask_words(vocabulary_size));
  Status status = check_sizes(step, vocabulary_size);
  // An empty array may have a null address.
  if (status.ok() && step.size == 0) return step;
  if (status.ok()) status = check_view(step.logits, vocabulary_size);
  if (status.ok()) status = check_fields(step);
  if (status.ok()) status = check_arrays(StepArrays(step, vocabulary_size), step.logits.memory);
  if (!status.ok()) return status;
  return step;
}

}  // namespace tombola
