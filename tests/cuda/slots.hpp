#pragma once

#include "kernels/cuda/host/device_backend.hpp"
#include "kernels/cuda/host/slot_updates.hpp"
#include "tests/support/random_cases.hpp"

namespace tombola::testing {

/// Has a slot take a case's history, and returns the row that draws it with the case's own input.
inline kernels::DeviceRow load_case(const Prepared& prepared, std::int32_t slot,
                                    kernels::SlotUpdates& updates) {
  kernels::DeviceRow row{.input = prepared.input, .has_whole_input = true};
  if (prepared.input.task == kernels::Task::score) return row;
  updates.load(slot, {prepared.history, prepared.input.program});
  row.slot = slot;
  return row;
}

}  // namespace tombola::testing
