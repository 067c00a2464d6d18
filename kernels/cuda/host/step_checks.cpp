#include "kernels/cuda/host/step_checks.hpp"

#include <algorithm>
#include <array>

#include "kernels/cuda/host/context.hpp"
#include "protocol/array_step_checks.hpp"
#include "protocol/mask.hpp"

namespace tombola::kernels::cuda {
namespace {

Status refusal(const char* field, const std::string& reason) {
  return {Code::invalid_argument, std::string(field) + ": " + reason};
}

/// Asks the driver once for each allocation, and not for each row.
class DevicePointers {
 public:
  explicit DevicePointers(int device) : device_(device) {}

  /// Null passes.
  Status check(const char* field, const void* pointer, std::size_t count, std::size_t width) {
    if (pointer == nullptr) return {};
    if (reinterpret_cast<std::uintptr_t>(pointer) % width != 0) {
      return refusal(field, "the pointer is not aligned to its element type");
    }
    if (Status status = check_byte(field, pointer); !status.ok()) return status;
    if (check_byte(field, static_cast<const std::byte*>(pointer) + count * width - 1).ok()) {
      return {};
    }
    return refusal(field, "the row runs past the end of its device allocation");
  }

 private:
  struct Allocation {
    std::uintptr_t base = 0;
    std::size_t bytes = 0;
  };

  Status check_byte(const char* field, const void* pointer) {
    const auto address = reinterpret_cast<std::uintptr_t>(pointer);
    const auto holds = [&](const Allocation& known) { return address - known.base < known.bytes; };
    if (std::ranges::any_of(known_, holds)) return {};

    const Result<PointerFacts> facts = facts_of(pointer);
    if (!facts.ok()) return facts.status();
    if (facts->place == PointerFacts::Place::pageable ||
        facts->place == PointerFacts::Place::pinned) {
      return refusal(field, "a host pointer was passed as device memory");
    }
    if (facts->place == PointerFacts::Place::device && facts->device != device_) {
      return refusal(field, "the memory is on CUDA device " + std::to_string(facts->device) +
                                ", and cuda_device is " + std::to_string(device_));
    }
    known_.at(lookups_++ % known_.size()) = {facts->base, facts->bytes};
    return {};
  }

  int device_;
  std::array<Allocation, 6> known_{};
  std::size_t lookups_ = 0;
};

/// Refuses a device pointer, and with `must_be_pinned` pageable memory too. Null passes.
Status check_host(const char* field, const void* pointer, bool must_be_pinned = false) {
  if (pointer == nullptr) return {};
  const Result<PointerFacts> facts = facts_of(pointer);
  if (!facts.ok()) return facts.status();
  if (facts->place == PointerFacts::Place::device) {
    return refusal(field, "a device pointer was passed as host memory; set its memory to device");
  }
  if (must_be_pinned && facts->place == PointerFacts::Place::pageable) {
    return refusal(field, "in host memory it must be pinned, or the call would have to copy it");
  }
  return {};
}

}  // namespace

Result<bool> is_capturing(cudaStream_t stream, [[maybe_unused]] int device) {
  cudaStreamCaptureStatus capture{};
  Status status = status_of(cudaStreamIsCapturing(stream, &capture), "checking the stream");
  if (!status.ok()) return status;
  // Asking a capturing stream for its device would spoil the capture.
  if (capture != cudaStreamCaptureStatusNone) return true;
#if CUDART_VERSION >= 12080
  int owner = device;
  if (cudaStreamGetDevice(stream, &owner) != cudaSuccess) cudaGetLastError();
  if (owner != device) {
    return refusal("stream", "it belongs to CUDA device " + std::to_string(owner) +
                                 ", and cuda_device is " + std::to_string(device));
  }
#endif
  return false;
}

Status check_stream(cudaStream_t stream, int device) {
  const Result<bool> capturing = is_capturing(stream, device);
  if (!capturing.ok() || !*capturing) return capturing.status();
  return refusal("stream", "it is capturing a graph, which only record and step may add to");
}

Status check_step(const ArrayStep& step, const DeviceOptions& options, bool capturing) {
  if (step.size * (step.draft_width + 1) > options.max_rows) {
    return refusal("size", std::to_string(step.size * (step.draft_width + 1)) +
                               " positions, but max_device_rows is " +
                               std::to_string(options.max_rows));
  }
  DevicePointers pointers(options.device);
  for (const StepArray& array : StepArrays(step, options.vocabulary_size)) {
    const bool is_mask = array.data == step.mask;
    if (array.memory == Memory::host && capturing && !is_mask) {
      return refusal(array.field,
                     "a recorded step needs it on the device, for each replay to read");
    }
    Status status = array.memory == Memory::host
                        ? check_host(array.field, array.data, is_mask)
                        : pointers.check(array.field, array.data, array.count, array.item_bytes);
    if (!status.ok()) return status;
  }
  return {};
}

Status check_step(const DeviceStep& step, const DeviceOptions& options) {
  if (step.rows.empty() || std::ssize(step.rows) > options.max_rows) {
    return refusal("rows", "a device step has 1 to " + std::to_string(options.max_rows) + " rows");
  }
  Status status = check_stream(static_cast<cudaStream_t>(step.stream), options.device);
  DevicePointers pointers(options.device);
  const auto check = [&](const char* field, const void* pointer, int count, std::size_t width) {
    if (status.ok()) status = pointers.check(field, pointer, count, width);
  };
  const std::int32_t size = options.vocabulary_size;
  for (const DeviceRow& row : step.rows) {
    check("logits", row.logits, size, size_in_bytes(step.dtype));
    check("device_tokens", row.tokens_out, 1, sizeof(Token));
    check("probabilities", row.input.probabilities, size, sizeof(float));
    check("processed_logprob", row.input.outputs.logprob, 1, sizeof(float));
    check("entropy", row.input.outputs.entropy, 1, sizeof(float));
    check("sampling_mask", row.input.outputs.mask, mask_words(size), sizeof(std::int32_t));
    check("draft_probabilities", row.input.draft.values, size, sizeof(float));
    if (step.mask_memory == Memory::device) {
      check("mask", row.mask, mask_words(size), sizeof(std::int32_t));
    } else if (status.ok()) {
      status = check_host("mask", row.mask);
    }
  }
  return status;
}

}  // namespace tombola::kernels::cuda
