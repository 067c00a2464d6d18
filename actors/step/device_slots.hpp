#pragma once

#include <optional>
#include <vector>

#include "actors/step/sequence_table.hpp"
#include "kernels/cuda/host/device_backend.hpp"
#include "kernels/cuda/host/slot_updates.hpp"

namespace tombola::actors {

/// Keeps each sequence and its copy in a slot of the device alike. A step that commits changes
/// both, so in a steady loop nothing is sent.
class DeviceSlots {
 public:
  DeviceSlots(kernels::DeviceBackend& backend, SequenceTable& table)
      : backend_(backend), table_(table) {}

  /// `add` notes what a copy lacks, and `send` sends that and empties the slots of closed
  /// sequences. Until then, the sequences must stay at home and as they are. See
  /// `DeviceBackend::update` for the stream.
  void begin();
  void add(Slot& slot);
  Status send(std::optional<void*> stream);

  /// The device has committed a row's tokens, and so has the sequence.
  static void note_committed(Slot& slot) noexcept;
  static void forget(Slot& slot) noexcept { slot.device_load = 0; }

  /// Queues an array step. If CUDA fails, so does every placed sequence, since the host cannot know
  /// which of them the step named.
  Status step(const ArrayStep& step);

  /// Waits for the device, and gives a placed sequence the tokens that array steps have drawn.
  void catch_up(Slot& slot);

 private:
  static bool has_copy(Slot& slot);

  kernels::DeviceBackend& backend_;
  SequenceTable& table_;
  kernels::SlotUpdates updates_;
  std::vector<Slot*> added_;
  std::uint64_t loads_ = 0;
  bool has_stepped_ = false;
};

}  // namespace tombola::actors
