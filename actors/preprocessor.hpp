#pragma once

#include <memory>

#include "actors/messages.hpp"
#include "actors/system/executor.hpp"

namespace tombola::actors {

/// The preprocessor actor. It does the work that grows with a prompt's length, on threads of a
/// lower priority, so that a long prompt delays no step.
class PreprocessorActor {
 public:
  explicit PreprocessorActor(Executor& executor) : executor_(executor) {}

  /// Builds the penalty counts and the DRY index from the prompt, and replies `Ready`.
  void on_admit(const Admit& message) noexcept;

  /// Frees the sequence's history, and replies `Ready`.
  void on_dispose(const Dispose& message) noexcept;

 private:
  Executor& executor_;
};

/// Starts the preprocessors of a runtime. The executor must outlive them.
std::unique_ptr<Address<PreprocessorMessage>> spawn_preprocessors(Executor& executor);

}  // namespace tombola::actors
