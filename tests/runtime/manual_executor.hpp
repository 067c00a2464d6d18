#pragma once

// Runs the actors' real handlers without CAF, when and where a test chooses.

#include <deque>
#include <functional>
#include <memory>
#include <variant>

#include "actors/preprocessor.hpp"
#include "actors/sampler.hpp"
#include "actors/system/processor_threads.hpp"

namespace tombola::testing {

inline void handle(actors::Executor& executor, const actors::PreprocessorMessage& message) {
  actors::PreprocessorActor actor(executor);
  if (const auto* admit = std::get_if<actors::Admit>(&message)) actor.on_admit(*admit);
  if (const auto* dispose = std::get_if<actors::Dispose>(&message)) actor.on_dispose(*dispose);
}

inline void handle(actors::Executor& executor, const actors::SamplerMessage& message) {
  actors::SamplerActor actor(executor);
  if (const auto* plan = std::get_if<actors::Plan>(&message)) actor.on_plan(*plan);
  if (const auto* draw = std::get_if<actors::Draw>(&message)) actor.on_draw(*draw);
}

inline void handle(actors::Executor& executor, const actors::Process& message) {
  actors::on_process(message, executor);
}

/// The messages that have been sent to a `ManualExecutor`.
struct ManualMail {
  std::deque<std::function<void()>> unread;
  bool draws_waiting = false;  ///< What a sampler is told when it asks.
};

/// Has four workers, but handles no message until it is told to, on the test's own thread.
class ManualExecutor final : public ManualMail, public actors::Executor {
 public:
  ManualExecutor()
      : Executor({.workers = 4}, [this](Executor& self) { return pools(self, *this); }) {}

  std::size_t waiting() const { return unread.size(); }

  void run_one() {
    unread.front()();
    unread.pop_front();
  }

  /// Returns how many messages it handled, those that the handlers sent included.
  std::size_t run_all() {
    std::size_t count = 0;
    for (; !unread.empty(); ++count) run_one();
    return count;
  }

 private:
  template <class Message>
  class Pool final : public actors::Address<Message> {
   public:
    Pool(Executor& executor, ManualMail& mail) : executor_(executor), mail_(mail) {}

    void send(Message message) override {
      mail_.unread.emplace_back([this, message] { handle(executor_, message); });
    }
    bool draws_are_waiting() const override { return mail_.draws_waiting; }

   private:
    Executor& executor_;
    ManualMail& mail_;
  };

  static Pools pools(Executor& executor, ManualMail& mail) {
    return {std::make_unique<Pool<actors::PreprocessorMessage>>(executor, mail),
            std::make_unique<Pool<actors::SamplerMessage>>(executor, mail),
            std::make_unique<Pool<actors::Process>>(executor, mail)};
  }
};

}  // namespace tombola::testing
