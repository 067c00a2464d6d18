#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <variant>
#include <vector>

#include "actors/system/actor_threads.hpp"
#include "actors/system/caf_types.hpp"
#include "actors/system/callback_scope.hpp"
#include "actors/system/executor.hpp"

namespace tombola::actors {

/// Actors of one kind, with a thread for each. A message goes to an idle actor, or waits here for
/// the first that becomes idle. In a busy actor's own mailbox it could wait behind a long prompt
/// while the others had nothing to do.
template <class State, class... Messages>
class ActorPool final : public Address<std::variant<Messages...>> {
 public:
  using Message = std::variant<Messages...>;
  using Handle = ActorOf<Messages...>;
  using Behavior = typename Handle::behavior_type;

  /// One actor: its state, and its place in the pool.
  class Member {
   public:
    Member(ActorPool& pool, Executor& executor, Track track)
        : pool_(pool), state_(executor), track_(track) {}

    /// Calls a handler of the state, and then asks the pool for the next message.
    template <class Received>
    void handle(void (State::*handler)(const Received&) noexcept, const Received& message) {
      enter_track(track_);
      const CallbackScope scope(CallbackScope::every_owner);
      (state_.*handler)(message);
      pool_.finish(static_cast<std::size_t>(track_.number));
    }

   private:
    ActorPool& pool_;
    State state_;
    Track track_;
  };

  /// `make_behavior` takes no pointer, since CAF would take that for the actor's own.
  ActorPool(Executor& executor, const ThreadOptions& options, Track::Kind kind,
            Behavior (*make_behavior)(std::reference_wrapper<Member>))
      : threads_(options) {
    for (std::int32_t index = 0; index < options.count; ++index) {
      Member& member = members_.emplace_back(*this, executor, Track{kind, index});
      actors_.push_back(threads_.system()->spawn(make_behavior, std::ref(member)));
      idle_.push_back(static_cast<std::size_t>(options.count - 1 - index));
    }
  }

  void send(Message message) override {
    std::unique_lock lock(mutex_);
    if (idle_.empty()) return wait_for_an_actor(std::move(message));
    const std::size_t actor = idle_.back();
    idle_.pop_back();
    lock.unlock();
    try {
      deliver(actor, message);
    } catch (...) {
      finish(actor);
      throw;
    }
  }

  bool draws_are_waiting() const override { return draws_are_waiting_.load(); }

  void drain() override {
    std::unique_lock lock(mutex_);
    all_idle_.wait(lock, [this] { return idle_.size() == actors_.size(); });
  }

 private:
  void wait_for_an_actor(Message message) {
    const bool is_draw =
        std::visit([]<class Each>(const Each&) { return std::is_same_v<Each, Draw>; }, message);
    (is_draw ? waiting_draws_ : waiting_).push_back(std::move(message));
    draws_are_waiting_.store(!waiting_draws_.empty());
  }

  void deliver(std::size_t actor, const Message& message) {
    std::visit([&](auto each) { tell(actors_[actor], std::move(each)); }, message);
  }

  /// Gives the actor the next message that is waiting, draws first, or marks it as idle.
  // NOLINTNEXTLINE(bugprone-exception-escape): a message is never valueless.
  void finish(std::size_t actor) noexcept {
    std::unique_lock lock(mutex_);
    std::deque<Message>& queue = waiting_draws_.empty() ? waiting_ : waiting_draws_;
    if (queue.empty()) {
      idle_.push_back(actor);
      if (idle_.size() == actors_.size()) all_idle_.notify_all();
      return;
    }
    const Message message = std::move(queue.front());
    queue.pop_front();
    draws_are_waiting_.store(!waiting_draws_.empty());
    lock.unlock();
    until_there_is_memory([&] { deliver(actor, message); });
  }

  std::mutex mutex_;
  std::condition_variable all_idle_;
  std::vector<std::size_t> idle_;
  std::deque<Message> waiting_draws_;
  std::deque<Message> waiting_;
  std::atomic<bool> draws_are_waiting_ = false;
  std::deque<Member> members_;
  ActorThreads threads_;  ///< Its destructor waits for the actors, which end with their handles.
  std::vector<Handle> actors_;
};

}  // namespace tombola::actors
