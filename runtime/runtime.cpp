#include "tombola/runtime.hpp"

#include "actors/system/actor_threads.hpp"
#include "actors/system/callback_scope.hpp"
#include "protocol/failure.hpp"
#include "protocol/per_thread.hpp"
#include "protocol/request_checks.hpp"
#include "runtime/cores.hpp"
#include "runtime/log.hpp"
#include "runtime/runtime_state.hpp"
#include "tombola/limits.hpp"

namespace tombola {

Result<Runtime> Runtime::create(RuntimeOptions options) {
  prepare_thread_storage();
  return guarded([&]() -> Result<Runtime> {
    const std::int32_t workers =
        options.workers ? *options.workers : default_workers(usable_cores());
    if (workers < 0) return invalid("workers: is negative");
    if (workers > limits::max_workers) {
      return past_limit("workers", "max_workers", limits::max_workers);
    }
    if (options.isa > Isa::scalar) return invalid("isa: unknown instruction set");
    if (options.log_level > LogLevel::error) return invalid("log_level: unknown level");
    if (options.trace_spans < 0) return invalid("trace_spans: is negative");
    if (options.trace_spans > limits::max_trace_spans) {
      return past_limit("trace_spans", "max_trace_spans", limits::max_trace_spans);
    }

    const std::shared_ptr<State> state(new State, [](State* ending) {
      if (ending->lineage.fork_guard.forked()) return;
      if (!actors::CallbackScope::any() && !actors::on_actor_thread())
        ending->lineage.shutdowns->wait();
      delete ending;
    });
    state->executor =
        actors::make_executor({.workers = workers,
                               .scalar = options.isa == Isa::scalar,
                               .log = make_log(std::move(options.log), options.log_level),
                               .trace_spans = static_cast<std::size_t>(options.trace_spans)});
    state->executor->log(LogLevel::info, "started with " + std::to_string(workers) + " workers");
    return Runtime(state);
  });
}

Runtime::Runtime(std::shared_ptr<State> state) : state_(std::move(state)) {}

std::int32_t Runtime::workers() const { return state_->executor->workers(); }

Stats Runtime::stats() const {
  return state_->lineage.fork_guard.forked() ? Stats{} : state_->executor->observer().stats();
}

Result<std::string> Runtime::trace_json() const {
  return guarded([&]() -> Result<std::string> {
    if (state_->lineage.fork_guard.forked()) return ForkGuard::refusal();
    const actors::Tracer& tracer = state_->executor->tracer();
    if (!tracer.keeps_spans()) return invalid("trace_spans: is 0, so no trace was kept");
    return actors::trace_json(tracer.spans());
  });
}

}  // namespace tombola
