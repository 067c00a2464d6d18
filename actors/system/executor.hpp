#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "actors/system/observer.hpp"
#include "tombola/log_level.hpp"

namespace tombola::actors {

/// Work that any number of threads may visit at once. A visit ends when nothing is left to take.
class Job {
 public:
  virtual ~Job() = default;

  /// A preprocessor's visit.
  virtual void prepare() noexcept = 0;

  /// A sampler's visit.
  virtual void sample() noexcept = 0;

  /// A visit that may call a host's processor, and so take any time. It takes one piece of work.
  virtual void process() noexcept {}
};

/// How a step loop reaches the actors. Safe to use from any thread.
class Executor {
 public:
  explicit Executor(std::size_t trace_spans = 0) : observer_(trace_spans) {}
  virtual ~Executor() = default;

  /// These outlive every visit.
  Observer& observer() { return observer_; }
  Tracer& tracer() { return observer_.tracer(); }

  /// Threads that run samplers. With 0, a visit is over when the call that asks for it returns.
  virtual std::int32_t workers() const = 0;

  /// Whether to use the plain twins of the vector kernels.
  virtual bool scalar() const = 0;

  /// These promise the visits at some time, in any order. If they throw, none will be made.
  virtual void send_preprocessor(const std::shared_ptr<Job>& job) = 0;
  virtual void send_samplers(const std::shared_ptr<Job>& job, std::int32_t visits) = 0;
  virtual void send_processor(const std::shared_ptr<Job>& job) = 0;

  virtual void log(LogLevel /*level*/, std::string_view /*message*/) noexcept {}

 private:
  Observer observer_;
};

}  // namespace tombola::actors
