#include "kernels/cuda/host/step_checks.hpp"

#include <cudaTypedefs.h>

#include <algorithm>
#include <array>

#include "kernels/cuda/host/resources.hpp"
#include "kernels/cuda/launch.hpp"

namespace tombola::kernels::cuda {
namespace {

Status refusal(const char* field, const std::string& reason) {
  return {Code::invalid_argument, std::string(field) + ": " + reason};
}

/// Looked up at run time, so that a CUDA build starts on a machine with no driver.
PFN_cuMemGetAddressRange_v3020 address_range_function() {
  static void* const function = [] {
    void* found = nullptr;
#if CUDART_VERSION >= 12050
    cudaGetDriverEntryPointByVersion("cuMemGetAddressRange", &found, 12000, cudaEnableDefault);
#else
    cudaGetDriverEntryPoint("cuMemGetAddressRange", &found, cudaEnableDefault);
#endif
    return found;
  }();
  return reinterpret_cast<PFN_cuMemGetAddressRange_v3020>(function);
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
    CUdeviceptr base = 0;
    std::size_t bytes = 0;
  };

  Status check_byte(const char* field, const void* pointer) {
    const auto address = reinterpret_cast<CUdeviceptr>(pointer);
    const auto holds = [&](const Allocation& known) { return address - known.base < known.bytes; };
    if (std::ranges::any_of(known_, holds)) return {};

    cudaPointerAttributes attributes{};
    Status status = status_of(cudaPointerGetAttributes(&attributes, pointer), "checking a pointer");
    if (!status.ok()) return status;
    if (attributes.type != cudaMemoryTypeDevice && attributes.type != cudaMemoryTypeManaged) {
      return refusal(field, "a host pointer was passed as device memory");
    }
    if (attributes.type == cudaMemoryTypeDevice && attributes.device != device_) {
      return refusal(field, "the memory is on CUDA device " + std::to_string(attributes.device) +
                                ", and cuda_device is " + std::to_string(device_));
    }
    Allocation found;
    if (const auto address_range = address_range_function();
        address_range != nullptr && address_range(&found.base, &found.bytes, address) == 0) {
      known_.at(lookups_++ % known_.size()) = found;
    }
    return {};
  }

  int device_;
  std::array<Allocation, 6> known_{};
  std::size_t lookups_ = 0;
};

Status check_host_mask(const void* mask) {
  cudaPointerAttributes attributes{};
  if (mask != nullptr && cudaPointerGetAttributes(&attributes, mask) == cudaSuccess &&
      attributes.type == cudaMemoryTypeDevice) {
    return refusal("mask", "a device pointer was passed as host memory; set mask_memory");
  }
  return {};
}

Status check_stream(cudaStream_t stream, [[maybe_unused]] int device) {
  cudaStreamCaptureStatus capture{};
  Status status = status_of(cudaStreamIsCapturing(stream, &capture), "checking the stream");
  if (!status.ok()) return status;
  if (capture != cudaStreamCaptureStatusNone) {
    return refusal("stream", "it is capturing a graph; use record for that");
  }
#if CUDART_VERSION >= 12080
  int owner = device;
  if (cudaStreamGetDevice(stream, &owner) != cudaSuccess) cudaGetLastError();
  if (owner != device) {
    return refusal("stream", "it belongs to CUDA device " + std::to_string(owner) +
                                 ", and cuda_device is " + std::to_string(device));
  }
#endif
  return {};
}

}  // namespace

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
    if (row.logits == nullptr) return refusal("logits", "a row is null");
    if (row.input.task == Task::score && (row.mask != nullptr || row.slot != DeviceRow::no_slot)) {
      return refusal("mask", "raw logprobs take no mask or edits");
    }
    check("logits", row.logits, size, size_in_bytes(step.dtype));
    check("device_tokens", row.token_out, 1, sizeof(Token));
    check("probabilities", row.input.probabilities, size, sizeof(float));
    check("processed_logprob", row.input.outputs.logprob, 1, sizeof(float));
    check("entropy", row.input.outputs.entropy, 1, sizeof(float));
    check("sampling_mask", row.input.outputs.mask, mask_words(size), sizeof(std::int32_t));
    check("draft_probabilities", row.input.draft_probabilities, size, sizeof(float));
    if (step.mask_memory == Memory::device) {
      check("mask", row.mask, mask_words(size), sizeof(std::int32_t));
    } else if (status.ok()) {
      status = check_host_mask(row.mask);
    }
  }
  return status;
}

}  // namespace tombola::kernels::cuda
