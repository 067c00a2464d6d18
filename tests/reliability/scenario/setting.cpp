#include "tests/reliability/scenario/setting.hpp"

#include <poll.h>

namespace tombola::testing {

Setting::Setting(World& where, Random& random)
    : world(where),
      catalogue(Catalogue::get(random.one_in(world.simulated() ? 12 : 2))),
      executor(world.executor()),
      has_device(random.one_in(3)),
      long_prompts(random.one_in(10)),
      uses_descriptor_(random.one_in(3)),
      many_processors_(random.one_in(6)),
      device_log_{.fault_odds = random.pick({0, 0, 25})} {}

std::shared_ptr<Order> Setting::pick_order(Random& random, std::int32_t most_sequences) const {
  const Case* kind = nullptr;
  do {
    kind = &catalogue.pick(random, long_prompts);
  } while (std::ssize(kind->alone) > most_sequences ||
           (many_processors_ && !kind->has_processor && !random.one_in(8)));
  auto order = std::make_shared<Order>();
  order->kind = kind;
  if (kind->has_processor) {
    order->fault = std::make_shared<ProcessorFault>(random, world.longest_stall());
  }
  return order;
}

Request Setting::request_for(const Order& order) {
  Request request = order.kind->request;
  if (order.fault) request.processor = std::make_shared<FaultyProcessor>(callbacks, order.fault);
  return request;
}

std::unique_ptr<actors::StepLoop> Setting::make_loop(std::int32_t max_sequences, Random& random) {
  const auto make_device = [&](const kernels::DeviceOptions& options) {
    auto made = std::make_unique<FaultyDevice>(options, callbacks, device_log_, random.split());
    device = made.get();
    return Result<std::unique_ptr<kernels::DeviceBackend>>(std::move(made));
  };
  return must(actors::StepLoop::create(
      executor, {.vocabulary = catalogue.vocabulary(),
                 .max_sequences = max_sequences,
                 .cuda_device = has_device ? std::optional(0) : std::nullopt,
                 .max_device_rows = 8 * max_sequences,
                 .processor_timeout = std::chrono::milliseconds(2),
                 .make_device = make_device,
                 .may_watch_device = !world.simulated(),
                 .max_device_tokens = std::int64_t{20'000} * max_sequences}));
}

bool Setting::explains_refusal(const Order* order, const Status& status) const {
  const bool short_of_memory = failed_allocations() > failed_allocations_before_;
  require(!status.message.empty() || short_of_memory, "a failure has a message", status);
  if (status.code == Code::internal_error) return short_of_memory;
  return status.code == Code::host_error && order != nullptr && order->fault &&
         order->fault->threw();
}

bool Setting::explains_end(const std::shared_ptr<Order>& order, const Status& status,
                           std::int32_t victims_per_allocation) {
  if (status.code == Code::device_error) {
    failed_on_device_.insert(order);
    return std::ssize(failed_on_device_) <= device_log_.failed_rows;
  }
  if (status.code == Code::internal_error) {
    out_of_memory_.insert(order);
    const std::int64_t failures = failed_allocations() - failed_allocations_before_;
    if (std::ssize(out_of_memory_) > failures * victims_per_allocation) return false;
  }
  return explains_refusal(order.get(), status);
}

void Setting::await_readable(int descriptor) {
  const timespec limit{.tv_sec = std::chrono::seconds(patience).count()};
  pollfd waiter{.fd = descriptor, .events = POLLIN};
  ppoll(&waiter, 1, &limit, nullptr);
}

}  // namespace tombola::testing
