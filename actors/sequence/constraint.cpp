#include "actors/sequence/constraint.hpp"

#include <algorithm>

#include "actors/failure.hpp"

namespace tombola::actors {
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

}  // namespace

Constraint::Constraint(std::shared_ptr<Processor> processor, std::int32_t vocabulary_size)
    : processor_(std::move(processor)),
      mask_(mask_words(vocabulary_size)),
      can_roll_back_(call_host([&] { return processor_->can_roll_back(); })) {}

Constraint Constraint::fork() const {
  Constraint copy = *this;
  copy.processor_ = call_host([&] { return processor_->fork(); });
  if (!copy.processor_) throw Failure(invalid("processor: it cannot fork"));
  return copy;
}

void Constraint::note_length(std::size_t length) {
  standing_ = std::min(standing_, length);
  current_ = false;
}

void Constraint::update(std::span<const Token> output) {
  if (current_) return;
  std::ranges::fill(mask_, -1);
  call_host([&] {
    if (standing_ < accepted_) {
      processor_->roll_back(static_cast<std::int32_t>(accepted_ - standing_));
    }
    for (const Token token : output.subspan(standing_)) processor_->accept(token);
    processor_->fill_mask(mask_);
  });
  accepted_ = standing_ = output.size();
  current_ = true;
}

void Constraint::intersect(const std::int32_t* other, std::span<std::int32_t> out) const {
  std::ranges::copy(mask_, out.begin());
  if (other == nullptr) return;
  for (std::size_t i = 0; i < mask_.size(); ++i) out[i] &= other[i];
}

}  // namespace tombola::actors
