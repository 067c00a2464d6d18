#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <vector>

#include "actors/batching/caller_mailbox.hpp"
#include "actors/system/callback_scope.hpp"
#include "runtime/event_queue.hpp"
#include "tombola/generator.hpp"

namespace tombola {

/// A `Generator`, which documents its operations, on any executor and step loop.
class GeneratorCore {
 public:
  using Spawn = std::function<std::unique_ptr<actors::ForwardMailbox>(actors::ForwardActor&)>;

  /// The options have been checked. `spawn` starts the forward actor, if there is to be one.
  GeneratorCore(std::shared_ptr<actors::Executor> executor, std::unique_ptr<actors::StepLoop> steps,
                Model& model, const GeneratorOptions& options, const Spawn& spawn);

  Result<Admission> submit(Request request) noexcept;
  Status cancel(SequenceId sequence) noexcept;
  void receive(std::vector<Event>& events, std::chrono::microseconds timeout) noexcept;
  int descriptor();

  /// Begins the shutdown, and ends a `receive` that is waiting. Safe in a callback.
  void stop() noexcept;

  bool in_own_callback() const { return actors::CallbackScope::of(&forward_); }

 private:
  using Clock = std::chrono::steady_clock;

  Status check_fit(const Request& request, const Vocabulary& vocabulary) const;
  Result<Admission> accept(Request request);
  void send(Request request, const Admission& admission, std::int64_t state_bytes_each);
  void receive_from_actor(std::vector<Event>& events, Clock::time_point deadline);
  void drive_and_receive(std::vector<Event>& events, Clock::time_point deadline);

  std::shared_ptr<actors::Executor> executor_;
  std::int32_t max_sequences_;
  bool prompt_placeholders_;
  std::int32_t max_context_tokens_;
  actors::ForwardOptions limits_;
  EventQueue queue_;
  actors::ForwardActor forward_;
  std::unique_ptr<actors::ForwardMailbox> mailbox_;
  actors::CallerMailbox* on_caller_ = nullptr;  ///< The mailbox, if `receive` runs the model.
};

}  // namespace tombola
