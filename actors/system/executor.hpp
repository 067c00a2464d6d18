#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

#include "actors/messages.hpp"
#include "actors/system/observer.hpp"
#include "tombola/log_level.hpp"

namespace tombola::actors {

/// Where to send the messages for a pool of actors or threads. Safe on any thread.
template <class Message>
class Address {
 public:
  virtual ~Address() = default;

  /// The message will be handled once. If this throws, it will not be.
  virtual void send(Message message) = 0;

  /// Whether a `Draw` is waiting because every member of the pool is busy.
  virtual bool draws_are_waiting() const { return false; }

  /// Returns once every message has been handled, those that the handlers send included.
  virtual void drain() {}
};

struct ExecutorOptions {
  std::int32_t workers = 1;  ///< Sampler threads. With 0 there are no actors, and nothing is sent.
  bool scalar = false;       ///< Use the plain twins of the vector kernels.
  std::function<void(LogLevel, std::string_view)> log;  ///< Called from any thread.
  std::size_t trace_spans = 0;
};

/// The actors of a runtime, with its stats, trace and log. Safe on any thread.
class Executor {
 public:
  struct Pools {
    std::unique_ptr<Address<PreprocessorMessage>> preprocessors;
    std::unique_ptr<Address<SamplerMessage>> samplers;
    std::unique_ptr<Address<Process>> processors;
  };

  /// `spawn` starts the pools, unless there are no workers. Tests give pools of their own.
  Executor(ExecutorOptions options, const std::function<Pools(Executor&)>& spawn);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;

  /// Waits for every message to be handled, so it may not run on a thread of the pools.
  ~Executor();

  std::int32_t workers() const { return options_.workers; }
  bool scalar() const { return options_.scalar; }
  Observer& observer() { return observer_; }
  Tracer& tracer() { return observer_.tracer(); }

  /// These return false if there is no memory for the message, or no thread to take it.
  bool send(Admit message) noexcept;
  bool send(Dispose message) noexcept;
  bool send(Plan message) noexcept;
  bool send(Draw message) noexcept;
  bool send(Process message) noexcept;

  bool draws_are_waiting() const { return pools_.samplers->draws_are_waiting(); }

  void log(LogLevel level, std::string_view message) const noexcept {
    if (options_.log) options_.log(level, message);
  }

 private:
  ExecutorOptions options_;
  Observer observer_;
  Pools pools_;
};

/// An executor with the real actors.
std::shared_ptr<Executor> make_executor(ExecutorOptions options);

}  // namespace tombola::actors
