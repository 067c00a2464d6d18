#pragma once

#include <memory>

#include "actors/messages.hpp"
#include "actors/system/executor.hpp"

namespace tombola::actors {

/// The sampler actor. Several samplers get the same batch, and each claims one sequence after
/// another from it, so a slow sequence delays no other. No sampler keeps any sequence: a step of
/// one row would then have to wake it, which takes longer than the draw.
class SamplerActor {
 public:
  explicit SamplerActor(Executor& executor) : executor_(executor) {}

  /// Draws each row that it can claim, and replies `Tokens` for each.
  void on_draw(const Draw& message) noexcept;

  /// Makes each plan that it can claim, and replies `Ready` for each.
  void on_plan(const Plan& message) noexcept;

 private:
  template <class Message>
  void recruit(const Message& message) noexcept;
  bool put_off(const Plan& message) noexcept;

  Executor& executor_;
};

/// Starts the samplers of a runtime, one for each worker. The executor must outlive them.
std::unique_ptr<Address<SamplerMessage>> spawn_samplers(Executor& executor);

}  // namespace tombola::actors
