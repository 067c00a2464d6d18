// Which slots get a launch of their own on a GPU.

#include "kernels/cuda/host/heavy_slots.hpp"

#include "tests/support/catch.hpp"
#include "tests/support/random_cases.hpp"

namespace tombola::testing {
namespace {

using kernels::cuda::HeavySlots;
using Slots = std::vector<std::int32_t>;

class Tracked {
 public:
  void load(std::int32_t slot, const Params& params, bool is_placed = true) {
    const Case example = plain_case(std::vector<float>(100), params);
    const Prepared prepared(example);
    kernels::SlotUpdates updates;
    updates.load(slot, {prepared.history, prepared.input.program, 0, 0, {}, is_placed});
    tracker_.update(updates);
  }

  void clear(std::int32_t slot) {
    kernels::SlotUpdates updates;
    updates.clear(slot);
    tracker_.update(updates);
  }

  Slots few() const {
    const HeavySlots& few = tracker_.few();
    return {few.slots.begin(), few.slots.begin() + few.count};
  }

 private:
  kernels::cuda::HeavySlotTracker tracker_{20};
};

const Params typical{.typical_p = 0.9};

TEST_CASE("a slot is heavy if array steps read its rows twice, whatever their logits") {
  Tracked slots;
  slots.load(0, {.top_p = 0.9});
  slots.load(1, typical);
  slots.load(2, {.top_k = 40, .typical_p = 0.9});
  slots.load(3, {.temperature = 0.7, .top_n_sigma = 1});
  slots.load(4, {.eta_cutoff = 0.001});
  slots.load(5, {.dynatemp_range = 0.5});
  slots.load(6, typical, false);
  CHECK(slots.few() == Slots{1, 3, 4, 5});
  slots.clear(3);
  slots.load(1, {});
  CHECK(slots.few() == Slots{4, 5});
}

TEST_CASE("heavy slots are drawn with the others while there are too many") {
  Tracked slots;
  for (std::int32_t slot = 0; slot < HeavySlots::most; ++slot) slots.load(slot, typical);
  CHECK(std::ssize(slots.few()) == HeavySlots::most);
  slots.load(19, typical);
  CHECK(slots.few().empty());
  slots.clear(0);
  CHECK(slots.few() == Slots{1, 2, 3, 4, 5, 6, 7, 19});
}

}  // namespace
}  // namespace tombola::testing
