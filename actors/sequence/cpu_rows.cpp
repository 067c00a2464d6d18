#include "actors/sequence/cpu_rows.hpp"

#include <atomic>

#include "actors/costs.hpp"
#include "actors/failure.hpp"
#include "actors/sequence/thread_drawer.hpp"
#include "actors/step_checks.hpp"
#include "kernels/step_path.hpp"

namespace tombola::actors {
namespace {

kernels::CpuRow cpu_row(Parcel& parcel, std::size_t link, ThreadDrawer& drawer) {
  Sequence& sequence = parcel.sequence;
  const std::int32_t vocabulary_size = sequence.program().vocabulary_size;
  const std::int32_t* mask = link_mask(parcel, link);
  if (const Constraint* constraint = sequence.constraint(); constraint != nullptr) {
    drawer.mask.resize(mask_words(vocabulary_size));
    constraint->intersect(0, mask, drawer.mask);
    mask = drawer.mask.data();
  }
  return {.logits = parcel.order.logits[link],
          .dtype = parcel.order.dtype,
          .vocabulary_size = vocabulary_size,
          .mask = mask,
          .edits = &sequence.history().edits(),
          .rule = sequence.history().rule()};
}

/// Rows with no sequence. A visit that comes late finds the cursor spent, and reads nothing.
class ScoreJob final : public Job {
 public:
  ScoreJob(const ScoreOrder& order, std::span<Event> events, bool scalar)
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
    ThreadDrawer& drawer = ThreadDrawer::get(scalar_);
    const std::int32_t size = order_.vocabulary_size;
    const kernels::DrawResult result =
        drawer.kernels.draw({.logits = row_address(order_.logits, row, size),
                             .dtype = order_.logits.dtype,
                             .vocabulary_size = size},
                            score_input(size, order_.tokens[row], order_.top), drawer.top.data());
    events_[row] = score_event(result, drawer.top.data());
    return {};
  }

  ScoreOrder order_;
  std::span<Event> events_;
  bool scalar_;
  std::atomic<std::size_t> cursor_ = 0;
  std::atomic<std::size_t> unfinished_;
};

}  // namespace

TOMBOLA_STEP_PATH void draw_on_cpu(Parcel& parcel, bool scalar) {
  ThreadDrawer& drawer = ThreadDrawer::get(scalar);
  parcel.events.reserve(parcel.order.logits.size());
  for (std::size_t link = 0;; ++link) {
    parcel.sequence.plan();
    const kernels::DrawResult result = drawer.kernels.draw(
        cpu_row(parcel, link, drawer), link_input(parcel, link), drawer.top.data());
    if (!take_result(parcel, result, drawer.top.data())) return;
  }
}

void edit_on_cpu(Parcel& parcel, bool scalar) {
  ThreadDrawer& drawer = ThreadDrawer::get(scalar);
  drawer.kernels.edit_in_place(cpu_row(parcel, 0, drawer));
}

kernels::DrawInput score_input(std::int32_t vocabulary_size, Token token, std::int32_t top) {
  return {.program = {.vocabulary_size = vocabulary_size, .top_logprobs = top},
          .task = kernels::Task::score,
          .token = token};
}

Event score_event(const kernels::DrawResult& result, const TokenLogprob* top) {
  if (result.code != Code::ok) {
    return {.finish = Finish::error, .status = status_of_draw(result.code)};
  }
  return {.token = result.token, .logprobs = logprobs_of(result, top)};
}

void score_on_cpu(Executor& executor, const ScoreOrder& order, std::span<Event> events) {
  const auto job = std::make_shared<ScoreJob>(order, events, executor.scalar());
  const std::int64_t row_ns = costs::first_draw_ns(order.vocabulary_size, true);
  const std::int32_t samplers =
      costs::samplers_for(row_ns * std::ssize(events), row_ns, events.size(), executor.workers());
  if (samplers > 0) executor.send_samplers(job, samplers);
  job->sample();
  job->wait();
}

}  // namespace tombola::actors
