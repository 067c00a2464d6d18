#include "actors/step/cpu_rows.hpp"

#include <atomic>

#include "actors/step/costs.hpp"
#include "protocol/failure.hpp"
#include "protocol/step_checks.hpp"
#include "protocol/step_path.hpp"

namespace tombola::actors {
namespace {

/// Rows with no sequence. A visit that comes late finds the cursor spent, and reads nothing.
class ScoreJob final : public Job {
 public:
  ScoreJob(const kernels::ScoreInput& order, std::span<Event> events, bool scalar)
      : order_(order), events_(events), scalar_(scalar), unfinished_(events.size()) {}

  void prepare() noexcept override {}

  void sample() noexcept override {
    for (std::size_t row = cursor_++; row < events_.size(); row = cursor_++) {
      Status status = guarded([&] { return score(row); });
      if (!status.ok()) events_[row] = {.finish = Finish::error, .status = std::move(status)};
      if (--unfinished_ == 0) unfinished_.notify_one();
    }
  }

  void wait() const {
    for (std::size_t left = unfinished_; left != 0; left = unfinished_) unfinished_.wait(left);
  }

 private:
  Status score(std::size_t row) {
    events_[row] = kernels::score_on_cpu(order_, row, scalar_);
    return {};
  }

  kernels::ScoreInput order_;
  std::span<Event> events_;
  bool scalar_;
  std::atomic<std::size_t> cursor_ = 0;
  std::atomic<std::size_t> unfinished_;
};

}  // namespace

void score_on_cpu(Executor& executor, const kernels::ScoreInput& order, std::span<Event> events) {
  const auto job = std::make_shared<ScoreJob>(order, events, executor.scalar());
  const std::int64_t row_ns = costs::first_draw_ns(order.vocabulary_size, true);
  const std::int32_t samplers =
      costs::samplers_for(row_ns * std::ssize(events), row_ns, events.size(), executor.workers());
  if (samplers > 0) executor.send_samplers(job, samplers);
  job->sample();
  job->wait();
}

}  // namespace tombola::actors
