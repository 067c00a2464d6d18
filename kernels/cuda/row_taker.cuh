#pragma once

// How a CTA comes by the descriptor of its row, from each kind of step.

#include "kernels/cuda/slots/accept.hpp"
#include "kernels/cuda/slots/bind.hpp"
#include "kernels/cuda/workspace.cuh"

namespace tombola::kernels::cuda {

using Source = DrawLaunch::Source;

// See `DrawGrid::starts_early`.
#if __CUDA_ARCH__ >= 900
__device__ inline void let_next_kernel_start() { cudaTriggerProgrammaticLaunchCompletion(); }
__device__ inline void await_earlier_kernel() { cudaGridDependencySynchronize(); }
#else
__device__ inline void let_next_kernel_start() {}
__device__ inline void await_earlier_kernel() {}
#endif

/// Sets up the first scan and the fast path of the workspace's descriptor. A barrier must follow.
__device__ inline void open_descriptor() {
  static_assert(offsetof(RowDescriptor, scan) == 0);
  __syncwarp();
  set_word(workspace().pass.scan, word_of(workspace().descriptor));
  __syncwarp();
}

/// Takes this lane's word of a descriptor that the step's first kernel has made.
__device__ inline void take_prepared(uint4 word) {
  set_word(workspace().descriptor, word);
  write_once([] {
    if (workspace().descriptor.report.in_order) leave_to_first_cluster(workspace().descriptor);
  });
}

/// Where an array step's row lies, so that its tiles can be staged before its descriptor is there.
__device__ inline RowSource locate_row(const DrawLaunch& launch, std::int32_t position) {
  const ArrayStep& step = launch.arrays;
  const std::int32_t entry = launch.entry_of(position);
  const std::int32_t node = position - entry * (step.draft_width + 1);
  const std::int32_t first = first_row_of(step, entry);
  const bool exists = first >= 0 && node < step.logits.rows - first;
  return {.logits = logits_row(step, exists ? first + node : 0),
          .size = exists ? launch.state.vocabulary_size : 0,
          .dtype = step.logits.dtype};
}

/// A position of an array step with drafts.
struct DraftedPosition {
  __device__ DraftedPosition(const DrawLaunch& launch, std::int32_t position)
      : entry(launch.entry_of(position)),
        node(position - entry * (launch.arrays.draft_width + 1)),
        read(read_entry(launch.arrays, entry, launch.state.slot_count)) {}

  __device__ std::int32_t depth(const DrawLaunch& launch) const {
    return draft_of(launch.arrays, entry).depth(node);
  }

  std::int32_t entry;
  std::int32_t node;
  ArrayEntry read;
};

/// One warp makes the random bits, in case the position is drawn unprepared.
__device__ __noinline__ inline void find_drafted_bits(std::int32_t position) {
  const DrawLaunch& launch = workspace().launch;
  const DraftedPosition at(launch, position);
  const SlotState& slot = launch.state.slots[at.read.slot];
  prefetch(&slot.rules.seed);
  prefetch(&slot.cursor);
  const std::uint64_t bits = unprepared_bits(slot, at.depth(launch));
  write_once([&] { workspace().drafted_bits = bits; });
}

__device__ __noinline__ inline void take_drafted(std::int32_t position) {
  const DrawLaunch& launch = workspace().launch;
  RowDescriptor& descriptor = workspace().descriptor;
  const DraftedPosition at(launch, position);
  const uint4 word = word_of(ready_descriptor(launch, at.read));
  const std::int32_t depth = at.depth(launch);
  set_word(descriptor, word);
  __syncwarp();
  const bool is_prepared = !draws_unprepared(launch, descriptor);
  __syncwarp();
  if (is_prepared) {
    await_earlier_kernel();
    return take_prepared(word_of(launch.state.rows[position]));
  }
  write_once([&] { bind_unprepared(launch, at.entry, at.node, depth, at.read, descriptor); });
}

/// The first entry of an array step that names the slot, or -1. For a whole warp.
__device__ __noinline__ inline std::int32_t first_entry_of(const DrawLaunch& launch,
                                                           std::int32_t slot) {
  const Integers slots = launch.arrays.slots;
  const std::int32_t size = launch.positions;
  unsigned first = ~0U;
#pragma unroll 8
  for (int entry = lane(); entry < size; entry += warp_size) {
    if (item(slots, entry) == slot) first = min(first, static_cast<unsigned>(entry));
  }
  return static_cast<std::int32_t>(__reduce_min_sync(all_lanes, first));
}

/// Leaves the CTA nothing to do, if the launch of the heavy rows has its entry.
__device__ __noinline__ inline void leave_if_heavy(std::int32_t position) {
  Workspace& space = workspace();
  const DrawLaunch& launch = space.launch;
  if (launch.draws_heavy) return;
  const std::int64_t slot = item(launch.arrays.slots, position);
  const bool is_heavy = lane() < launch.heavy.count && launch.heavy.slots[lane()] == slot;
  if (!__any_sync(all_lanes, is_heavy)) return;
  if (first_entry_of(launch, static_cast<std::int32_t>(slot)) != position) return;
  // Whatever waits for this launch has then waited for that one too.
  await_earlier_kernel();
  write_once([&] {
    space.descriptor.draw_nothing();
    space.descriptor.report = {};
    space.is_complete = true;
  });
}

/// One warp of each CTA takes a row of the step. It does that in three parts, so that other work
/// can go on meanwhile.
class RowTaker {
 public:
  /// Starts the load of the descriptor of an entry without drafts.
  __device__ void request(const DrawLaunch& launch, std::int32_t position) {
    if (launch.source != Source::slots) return;
    read_ = read_entry(launch.arrays, position, launch.state.slot_count);
    word_ = word_of(ready_descriptor(launch, read_));
  }

  /// The same for a listed row.
  __device__ void request_listed(const DrawLaunch& launch, std::int32_t position) {
    word_ = word_of(launch.state.rows[position]);
  }

  /// Sets up the descriptor as far as the scan needs it. `logits` are those that `locate_row` has
  /// found. A barrier must follow.
  __device__ void open(const DrawLaunch& launch, std::int32_t position, const void* logits) const {
    RowDescriptor& descriptor = workspace().descriptor;
    if (launch.source == Source::slots) {
      set_word(descriptor, word_);
      write_once([&] { bind_row(launch.row_arrays(position, logits), descriptor.scan.row); });
      if (launch.heavy.count > 0) leave_if_heavy(position);
    } else if (launch.is_listed()) {
      take_prepared(word_);
    } else {
      take_drafted(position);
    }
    open_descriptor();
  }

  /// Does the rest, before the scan ends.
  __device__ void complete(const DrawLaunch& launch, std::int32_t position) const {
    if (cluster_rank() != 0 || lane() != 0) return;
    Workspace& space = workspace();
    if (space.is_complete) return;
    if (launch.source == Source::slots) {
      bind_entry(launch, position, read_, space.descriptor);
    } else if (launch.source == Source::prepared && space.descriptor.report.is_path_free) {
      space.descriptor.input.random.draw = space.drafted_bits;
    }
  }

 private:
  ArrayEntry read_;
  uint4 word_{};
};

}  // namespace tombola::kernels::cuda
