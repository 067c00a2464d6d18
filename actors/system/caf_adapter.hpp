#pragma once

// All that differs between CAF 0.17.6 and 1.x. It is slow to compile: include it sparingly.

#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/allowed_unsafe_message_type.hpp>
#include <caf/config.hpp>
#include <caf/scoped_actor.hpp>
#include <caf/send.hpp>
#include <caf/thread_hook.hpp>
#include <caf/typed_actor.hpp>
#include <caf/typed_event_based_actor.hpp>
#include <chrono>
#include <functional>
#include <string>
#include <thread>
#include <utility>

// CAF_VERSION would not do: release 1.1.0 defines it as 0100.
#if CAF_MAJOR_VERSION >= 1
#include <caf/anon_mail.hpp>
#include <caf/init_global_meta_objects.hpp>
#include <caf/type_id.hpp>
#else
#include <caf/policy/work_sharing.hpp>
#include <caf/scheduler/coordinator.hpp>
#endif

// Messages never leave the process, so they need no serialisation. See caf_types.hpp for the use.
#if CAF_MAJOR_VERSION >= 1
// Far above the ids that a host with CAF types of its own would start from.
#define TOMBOLA_BEGIN_MESSAGES CAF_BEGIN_TYPE_ID_BLOCK(tombola, caf::first_custom_type_id + 9000)
#define TOMBOLA_MESSAGE(type) CAF_ADD_TYPE_ID(tombola, (type)) CAF_ALLOW_UNSAFE_MESSAGE_TYPE(type)
#define TOMBOLA_END_MESSAGES                                 \
  CAF_END_TYPE_ID_BLOCK(tombola)                             \
  inline void tombola::actors::register_messages() {         \
    caf::core::init_global_meta_objects();                   \
    caf::init_global_meta_objects<caf::id_block::tombola>(); \
  }
#else
#define TOMBOLA_BEGIN_MESSAGES
#define TOMBOLA_MESSAGE(type) CAF_ALLOW_UNSAFE_MESSAGE_TYPE(type)
#define TOMBOLA_END_MESSAGES \
  inline void tombola::actors::register_messages() {}
#endif

namespace tombola::actors {

inline void register_messages();

/// Tries again and again, where giving up after a failed allocation would lose an actor for good.
template <class Function>
void until_there_is_memory(Function function) {
  for (;;) {
    try {
      return function();
    } catch (const std::bad_alloc&) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
}

/// Calls a function on each thread that an actor system starts.
class ThreadStartHook final : public caf::thread_hook {
 public:
  explicit ThreadStartHook(std::function<void()> on_start) : on_start_(std::move(on_start)) {}

  void init(caf::actor_system& /*system*/) override {}
#if CAF_MAJOR_VERSION >= 1
  void thread_started(caf::thread_owner /*owner*/) override { on_start_(); }
#else
  void thread_started() override { on_start_(); }
#endif
  void thread_terminates() override {}

 private:
  std::function<void()> on_start_;
};

// The scheduler is the one that shares work. The other, work stealing, polls while it is idle, and
// wakes no thread for a message between actors.
#if CAF_MAJOR_VERSION >= 1

inline void unpin_logger() {}

/// The handle of an actor that takes these messages and answers none.
template <class... Messages>
using ActorOf = caf::typed_actor<caf::result<void>(Messages)...>;

template <class Actor, class Message>
void tell(const Actor& actor, Message&& message) {
  caf::anon_mail(std::forward<Message>(message)).send(actor);
}

inline void set_scheduler(caf::actor_system_config& config, std::size_t threads) {
  config.set("caf.scheduler.max-threads", threads);
  config.set("caf.scheduler.policy", "sharing");
}

// This version keeps its scheduler to itself, so the settings that it read must stand in.
inline std::size_t scheduler_threads(caf::actor_system& system) {
  return caf::get_or(system.config(), "caf.scheduler.max-threads", std::size_t{0});
}

inline bool scheduler_shares(caf::actor_system& system) {
  return caf::get_or(system.config(), "caf.scheduler.policy", "") == "sharing";
}

#else

/// Starting a system or an actor makes the calling thread an owner of the system's logger, and the
/// system's destructor waits for every such owner. On another thread it would wait for ever.
inline void unpin_logger() { caf::logger::set_current_actor_system(nullptr); }

template <class... Messages>
using ActorOf = caf::typed_actor<caf::reacts_to<Messages>...>;

/// Scheduling an actor allocates, and comes after the actor has been marked as scheduled. If that
/// threw, the actor would never run again.
class PersistentScheduler final : public caf::execution_unit {
 public:
  using caf::execution_unit::execution_unit;

  void exec_later(caf::resumable* actor) override {
    until_there_is_memory([&] { system().scheduler().enqueue(actor); });
  }
};

template <class Actor, class Message>
void tell(const Actor& actor, Message&& message) {
  using Types = caf::detail::type_list<std::decay_t<Message>>;
  static_assert(caf::response_type_unbox<caf::signatures_of_t<Actor>, Types>::valid);
  PersistentScheduler scheduler(&actor->home_system());
  actor->eq_impl(caf::make_message_id(), nullptr, &scheduler, std::forward<Message>(message));
}

inline void set_scheduler(caf::actor_system_config& config, std::size_t threads) {
  config.set("scheduler.max-threads", threads);
  config.set("scheduler.policy", caf::atom("sharing"));
  // A CAF built with logging would otherwise leave a file in the host's directory.
  config.set("logger.file-verbosity", caf::atom("quiet"));
  config.set("logger.console-verbosity", caf::atom("quiet"));
}

inline std::size_t scheduler_threads(caf::actor_system& system) {
  return system.scheduler().num_workers();
}

inline bool scheduler_shares(caf::actor_system& system) {
  using Sharing = caf::scheduler::coordinator<caf::policy::work_sharing>;
  return dynamic_cast<Sharing*>(&system.scheduler()) != nullptr;
}

#endif

}  // namespace tombola::actors
