#include "actors/system/actor_pool.hpp"

#include <algorithm>
#include <atomic>
#include <vector>

#include "actors/messages.hpp"
#include "actors/system/actor_threads.hpp"
#include "actors/system/callback_scope.hpp"
#include "actors/system/deferred_destruction.hpp"
#include "actors/system/processor_threads.hpp"

namespace tombola::actors {
namespace {

using PreprocessorActor = ActorOf<Prepare>;
using SamplerActor = ActorOf<Sample>;

/// A message to an idle actor is run by whichever thread is free first, while one to a busy actor
/// waits for that actor. With more actors than threads, there is nearly always an idle one.
constexpr std::size_t actors_per_thread = 4;

/// Two, so that a short prompt can pass a long one.
constexpr std::int32_t min_preprocessor_threads = 2;
constexpr std::int32_t max_preprocessor_threads = 8;

/// Actors of one kind, on threads of their own.
template <class Actor, class Message>
class Team {
 public:
  /// `handle` is called on the team's threads, and does not throw.
  template <class Handle>
  Team(const ThreadOptions& options, Tracer& tracer, Track::Kind kind, Handle handle)
      : tracer_(tracer),
        loads_(actors_per_thread * static_cast<std::size_t>(options.count)),
        threads_(options) {
    // The index is an argument, not a capture: given no arguments, CAF 0.17.6 follows a null
    // pointer.
    const auto behaviour = [this, kind, handle](std::size_t index) ->
        typename Actor::behavior_type {
          return {[this, kind, handle, index](const Message& message) {
            if (tracer_.on()) enter_track({kind, static_cast<std::int32_t>(index)});
            const Span span(tracer_, {"visit"}, message.flow);
            const CallbackScope scope(CallbackScope::every_owner);
            handle(message);
            finish(loads_[index]);
          }};
        };
    actors_.reserve(loads_.size());
    for (std::size_t index = 0; index < loads_.size(); ++index) {
      actors_.push_back(threads_.system()->spawn(behaviour, index));
    }
  }

  /// A handler may send to its team, so the handles must stay until the last handler is done.
  ~Team() {
    for (int seen = unfinished_.load(); seen != 0; seen = unfinished_.load())
      unfinished_.wait(seen);
  }

  void send(Message message) {
    Span span(tracer_, {"send"});
    message.flow = span.send();
    const std::size_t chosen = reserve_least_loaded();
    unfinished_.fetch_add(1);
    try {
      tell(actors_[chosen], std::move(message));
    } catch (...) {
      finish(loads_[chosen]);
      throw;
    }
  }

 private:
  void finish(std::atomic<int>& load) {
    load.fetch_sub(1);
    if (unfinished_.fetch_sub(1) == 1) unfinished_.notify_all();
  }

  std::size_t reserve_least_loaded() {
    for (int load = 0;; ++load) {
      for (std::size_t i = 0; i < loads_.size(); ++i) {
        int seen = loads_[i].load();
        if (seen <= load && loads_[i].compare_exchange_strong(seen, seen + 1)) return i;
      }
    }
  }

  Tracer& tracer_;
  std::vector<std::atomic<int>> loads_;  ///< Messages that each actor has yet to finish.
  std::atomic<int> unfinished_ = 0;
  ActorThreads threads_;
  std::vector<Actor> actors_;
};

class BasicExecutor : public Executor {
 public:
  explicit BasicExecutor(PoolOptions options)
      : Executor(options.trace_spans), options_(std::move(options)) {}

  std::int32_t workers() const final { return options_.workers; }
  bool scalar() const final { return options_.scalar; }

  void log(LogLevel level, std::string_view message) noexcept final {
    if (options_.log) options_.log(level, message);
  }

 private:
  PoolOptions options_;
};

class InlineExecutor final : public BasicExecutor {
 public:
  using BasicExecutor::BasicExecutor;

  void send_preprocessor(const std::shared_ptr<Job>& job) override { job->prepare(); }

  void send_samplers(const std::shared_ptr<Job>& job, std::int32_t visits) override {
    for (std::int32_t i = 0; i < visits; ++i) job->sample();
  }

  void send_processor(const std::shared_ptr<Job>& job) override { job->process(); }
};

class ActorPool final : public BasicExecutor {
 public:
  explicit ActorPool(const PoolOptions& options)
      : BasicExecutor(options),
        preprocessors_({.name = "tombola-prepare",
                        .count = std::clamp(options.workers / 2, min_preprocessor_threads,
                                            max_preprocessor_threads),
                        .background = true,
                        .sharing = options.sharing},
                       tracer(), Track::Kind::preprocessor,
                       [](const Prepare& message) { message.job->prepare(); }),
        samplers_({.name = "tombola-sample", .count = options.workers, .sharing = options.sharing},
                  tracer(), Track::Kind::sampler,
                  [this](const Sample& message) { on_sample(message); }),
        processors_(options.workers, tracer()) {}

  void send_preprocessor(const std::shared_ptr<Job>& job) override { preprocessors_.send({job}); }

  /// Waking a thread costs microseconds, so the caller wakes one and the samplers wake the rest.
  void send_samplers(const std::shared_ptr<Job>& job, std::int32_t visits) override {
    samplers_.send({job, visits - 1});
  }

  void send_processor(const std::shared_ptr<Job>& job) override { processors_.send(job); }

 private:
  static constexpr std::int32_t fan_out = 3;

  void on_sample(const Sample& message) noexcept {
    std::int32_t left = message.recruits;
    try {
      for (std::int32_t branches = std::min(left, fan_out); branches > 0; --branches) {
        const std::int32_t share = left / branches;
        send_samplers(message.job, share);
        left -= share;
      }
    } catch (const std::bad_alloc&) {
      log(LogLevel::warning, "out of memory: a step has fewer samplers than it asked for");
    }
    for (std::int32_t i = 0; i <= left; ++i) message.job->sample();
  }

  Team<PreprocessorActor, Prepare> preprocessors_;
  Team<SamplerActor, Sample> samplers_;
  ProcessorThreads processors_;
};

}  // namespace

std::shared_ptr<Executor> make_executor(PoolOptions options) {
  if (options.workers == 0) return std::make_shared<InlineExecutor>(std::move(options));
  // Stopping joins the threads, so it can run on none of them.
  const auto stop = [](ActorPool* pool) {
    if (!on_actor_thread()) return delete pool;
    run_detached([pool] { delete pool; });
  };
  return std::shared_ptr<ActorPool>(new ActorPool(options), stop);
}

}  // namespace tombola::actors
