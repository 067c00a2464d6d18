#include "actors/step/score.hpp"

#include <algorithm>
#include <vector>

#include "actors/step/costs.hpp"

namespace tombola::actors {

void score_on_cpu(const kernels::ScoreInput& input, std::span<Event> events, Dispatcher& dispatcher,
                  Waits& waits, std::size_t slots) {
  // With several tasks for each thread, a sampler that starts late delays the call little.
  constexpr std::size_t tasks_per_thread = 16;
  costs::StepWork work;
  work.add(costs::first_draw_ns(kernels::score_input(input.vocabulary_size, 0, input.top).program),
           std::ssize(events));
  const std::int32_t samplers = work.samplers(dispatcher.workers());

  std::vector<Slot> tasks(
      samplers == 0 ? 1 : std::min(events.size(), tasks_per_thread * (samplers + 1)));
  SlotList listed;
  for (std::size_t i = 0; i < tasks.size(); ++i) {
    const std::size_t first = events.size() * i / tasks.size();
    const std::size_t end = events.size() * (i + 1) / tasks.size();
    tasks[i].score = {&input, first, events.subspan(first, end - first)};
    listed.push_back(tasks[i]);
  }
  if (samplers == 0) return dispatcher.run_here(tasks.front(), TaskKind::score);
  dispatcher.inbox().make_room(slots + tasks.size());
  dispatcher.send(listed, TaskKind::score, Queue::rows, samplers);
  for (Slot& task : tasks) waits.await_sequence(task);
}

}  // namespace tombola::actors
