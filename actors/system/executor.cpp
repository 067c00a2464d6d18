#include "actors/system/executor.hpp"

#include "actors/preprocessor.hpp"
#include "actors/sampler.hpp"
#include "actors/system/actor_threads.hpp"
#include "actors/system/deferred_destruction.hpp"
#include "actors/system/processor_threads.hpp"

namespace tombola::actors {
namespace {

template <class Pool, class Message>
bool send_to(Pool& pool, Message message, Tracer& tracer, const char* label) noexcept {
  Span span(tracer, {label});
  message.flow = span.send();
  try {
    pool.send(std::move(message));
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

Executor::Pools spawn_pools(Executor& executor) {
  Executor::Pools pools;
  pools.preprocessors = spawn_preprocessors(executor);
  pools.samplers = spawn_samplers(executor);
  pools.processors = std::make_unique<ProcessorThreads>(executor);
  return pools;
}

}  // namespace

Executor::Executor(ExecutorOptions options, const std::function<Pools(Executor&)>& spawn)
    : options_(std::move(options)), observer_(options_.trace_spans) {
  if (options_.workers > 0) pools_ = spawn(*this);
}

Executor::~Executor() {
  if (options_.workers == 0) return;
  // A sampler may send to the others, so their address must last until all are done.
  pools_.samplers->drain();
  pools_.preprocessors->drain();
}

bool Executor::send(Admit message) noexcept {
  return send_to(*pools_.preprocessors, std::move(message), tracer(), "send Admit");
}

bool Executor::send(Dispose message) noexcept {
  return send_to(*pools_.preprocessors, std::move(message), tracer(), "send Dispose");
}

bool Executor::send(Plan message) noexcept {
  return send_to(*pools_.samplers, std::move(message), tracer(), "send Plan");
}

bool Executor::send(Draw message) noexcept {
  return send_to(*pools_.samplers, std::move(message), tracer(), "send Draw");
}

bool Executor::send(Process message) noexcept {
  return send_to(*pools_.processors, std::move(message), tracer(), "send Process");
}

std::shared_ptr<Executor> make_executor(ExecutorOptions options) {
  // Stopping joins the pools' threads, so it can run on none of them.
  const auto stop = [](Executor* executor) {
    if (executor->workers() == 0 || !on_actor_thread()) return delete executor;
    run_detached([executor] { delete executor; });
  };
  return {new Executor(std::move(options), spawn_pools), stop};
}

}  // namespace tombola::actors
