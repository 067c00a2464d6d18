#pragma once

// How the state behind a public object ends, wherever the host destroys that object.

#include <memory>
#include <vector>

#include "actors/system/deferred_destruction.hpp"
#include "runtime/fork_guard.hpp"
#include "tombola/event.hpp"

namespace tombola {

/// What a runtime has in common with all that is made from it.
struct Lineage {
  ForkGuard fork_guard;
  std::shared_ptr<actors::PendingShutdowns> shutdowns =
      std::make_shared<actors::PendingShutdowns>();
};

/// Shares the state of a `Sampler` or a `Generator` between the object and its calls in progress,
/// so that a callback may destroy the object. The last of them shuts it down. If that would wait
/// for the very thread that it runs on, it is left to another. A forked child never frees it.
template <class State>
std::shared_ptr<State> share_with_calls(std::unique_ptr<State> state) {
  const auto shut_down = [](State* ending) {
    if (ending->lineage.fork_guard.forked()) return;
    if (!ending->in_own_callback()) return delete ending;
    ending->lineage.shutdowns->start([ending] { delete ending; });
  };
  return {state.release(), shut_down};
}

/// What `receive`, which has no status, gives in a forked child: an error that names no sequence.
inline void refuse_to_receive(std::vector<Event>& events) noexcept {
  events.clear();
  try {
    events.push_back({.finish = Finish::error, .status = ForkGuard::refusal()});
  } catch (const std::bad_alloc&) {
    return;
  }
}

}  // namespace tombola
