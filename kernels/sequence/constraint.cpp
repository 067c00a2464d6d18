#include "kernels/sequence/constraint.hpp"

#include <algorithm>

#include "protocol/failure.hpp"

namespace tombola::kernels {
namespace {

template <class Function>
auto call_host(Function function) {
  try {
    return function();
  } catch (const std::exception& error) {
    throw Failure({Code::host_error, std::string("processor: ") + error.what()});
  } catch (...) {
    throw Failure({Code::host_error, "processor: unknown exception"});
  }
}

bool allows(std::span<const std::int32_t> mask, Token token) {
  return ((static_cast<std::uint32_t>(mask[token / 32]) >> (token % 32)) & 1U) != 0;
}

}  // namespace

Constraint::Constraint(std::shared_ptr<Processor> processor, std::int32_t vocabulary_size)
    : processor_(std::move(processor)),
      words_(mask_words(vocabulary_size)),
      can_roll_back_(call_host([&] { return processor_->can_roll_back(); })) {}

Constraint Constraint::fork() const {
  Constraint copy = *this;
  copy.processor_ = call_host([&] { return processor_->fork(); });
  if (!copy.processor_) throw Failure(invalid("processor: it cannot fork"));
  return copy;
}

void Constraint::note_length(std::size_t length) {
  standing_ = std::min(standing_, length);
  draft_.clear();
  current_ = false;
}

void Constraint::foresee(std::span<const Token> draft) {
  if (!can_roll_back_ || draft.empty() || std::ranges::equal(draft, draft_)) return;
  draft_.assign(draft.begin(), draft.end());
  current_ = false;
}

void Constraint::update(std::span<const Token> output, const std::vector<bool>& forced) {
  const std::size_t drafts = forced.size() - 1;
  masks_.assign((drafts + 1) * words_, -1);
  call_host([&] {
    if (standing_ < accepted_) {
      processor_->roll_back(static_cast<std::int32_t>(accepted_ - standing_));
    }
    for (const Token token : output.subspan(standing_)) processor_->accept(token);
    accepted_ = standing_ = output.size();
    for (std::size_t link = 0;; ++link) {
      const std::span mask = std::span(masks_).subspan(link * words_, words_);
      if (!forced[link]) processor_->fill_mask(mask);
      // A draft that the mask forbids is rejected, and the processor must not hear of it.
      if (link == drafts || !allows(mask, draft_[link])) return;
      processor_->accept(draft_[link]);
      ++accepted_;
    }
  });
  current_ = true;
}

void Constraint::intersect(std::size_t drafts, const std::int32_t* other,
                           std::span<std::int32_t> out) const {
  std::ranges::copy(std::span(masks_).subspan(drafts * words_, words_), out.begin());
  if (other == nullptr) return;
  for (std::size_t i = 0; i < words_; ++i) out[i] &= other[i];
}

}  // namespace tombola::kernels
