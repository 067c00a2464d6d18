#pragma once

#include <optional>

#include "protocol/mask.hpp"
#include "python/src/tensor.hpp"
#include "tombola/step.hpp"

namespace tombola::python {

/// A step, with all the memory that it lends. Masks, probabilities and device tokens have an entry
/// for each position: one for each sequence, and one more for each draft token.
class Loan {
 public:
  Loan(const Integers& sequences, const std::optional<Integers>& index, const Integers& drafts,
       const Integers& draft_lengths)
      : rows_(sequences.size()), drafts_(narrowed("drafts", drafts)), indexed_(index.has_value()) {
    const std::vector<std::int32_t> indices = narrowed("index", index.value_or(Integers()));
    if (index && indices.size() != rows_.size()) refuse("index", "needs one for each sequence");
    std::span<const Token> rest = drafts_;
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      const std::size_t length = i < draft_lengths.size() ? draft_lengths(i) : 0;
      if (length > rest.size()) refuse("drafts", "fewer tokens than their lengths say");
      rows_[i] = {.sequence = static_cast<SequenceId>(sequences(i)),
                  .index = index ? indices[i] : static_cast<std::int32_t>(positions_),
                  .draft = rest.first(length)};
      rest = rest.subspan(length);
      positions_ += static_cast<std::int64_t>(length) + 1;
    }
    step.rows = rows_;
  }

  void lend_logits(nb::handle logits, Access access, std::int32_t size, std::uintptr_t stream) {
    logits_ = Tensor("logits", logits, access);
    step.logits = logits_.logits(size, stream);
    if (!indexed_ && logits_.rows() != positions_) {
      refuse("logits", "has " + std::to_string(logits_.rows()) + " rows, and the step needs " +
                           std::to_string(positions_) + "; give `index` to choose among them");
    }
  }

  void lend_mask(nb::handle mask, std::int32_t size) {
    mask_ = Tensor("mask", mask, Access::read);
    mask_.require<std::int32_t>(positions_, static_cast<std::int64_t>(mask_words(size)));
    if (mask_) step.mask_memory = mask_.memory();
    std::int64_t position = 0;
    for (Row& row : rows_) {
      row.mask = mask_.row<const std::int32_t>(position);
      position += std::ssize(row.draft) + 1;
    }
  }

  void lend_probabilities(nb::handle probabilities, nb::handle of_drafts, std::int32_t size) {
    probabilities_ = Tensor("probabilities", probabilities, Access::write);
    probabilities_.require<float>(positions_, size);
    probabilities_.require(logits_.memory());
    draft_probabilities_ = Tensor("draft_probabilities", of_drafts, Access::read);
    draft_probabilities_.require<float>(std::ssize(drafts_), size);
    draft_probabilities_.require(logits_.memory());
    std::int64_t position = 0;
    std::int64_t draft = 0;
    for (Row& row : rows_) {
      row.probabilities = probabilities_.row<float>(position);
      if (!row.draft.empty()) row.draft_probabilities = draft_probabilities_.row<float>(draft);
      position += std::ssize(row.draft) + 1;
      draft += std::ssize(row.draft);
    }
  }

  void lend_outputs(nb::handle logprob, nb::handle entropy, nb::handle mask, std::int32_t size) {
    logprob_ = Tensor("processed_logprob", logprob, Access::write);
    entropy_ = Tensor("entropy", entropy, Access::write);
    sampling_mask_ = Tensor("sampling_mask", mask, Access::write);
    logprob_.require<float>(1, positions_);
    entropy_.require<float>(1, positions_);
    sampling_mask_.require<std::int32_t>(positions_, static_cast<std::int64_t>(mask_words(size)));
    for (const Tensor* each : {&logprob_, &entropy_, &sampling_mask_})
      each->require(logits_.memory());
    std::int64_t position = 0;
    for (Row& row : rows_) {
      if (logprob_) row.processed_logprob = logprob_.row<float>(0) + position;
      if (entropy_) row.entropy = entropy_.row<float>(0) + position;
      row.sampling_mask = sampling_mask_.row<std::int32_t>(position);
      position += std::ssize(row.draft) + 1;
    }
  }

  void force(const Integers& wide_tokens) {
    const std::vector<Token> tokens = narrowed("forced_tokens", wide_tokens);
    if (tokens.size() != rows_.size()) refuse("forced_tokens", "needs one for each sequence");
    for (std::size_t i = 0; i < tokens.size(); ++i) {
      if (tokens[i] != -1) rows_[i].forced_token = tokens[i];
    }
  }

  void lend_device_tokens(nb::handle tokens) {
    device_tokens_ = Tensor("device_tokens", tokens, Access::write);
    device_tokens_.require<Token>(1, positions_);
    device_tokens_.require(Memory::device);
    step.device_tokens = device_tokens_.row<Token>(0);
  }

  Step step;

 private:
  std::vector<Row> rows_;
  std::vector<Token> drafts_;
  bool indexed_;
  std::int64_t positions_ = 0;
  Tensor logits_, mask_, probabilities_, draft_probabilities_, device_tokens_;
  Tensor logprob_, entropy_, sampling_mask_;
};

}  // namespace tombola::python
