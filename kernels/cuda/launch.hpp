#pragma once

// The kernels of the CUDA back end. These functions work in the current context.

#include <cuda_runtime_api.h>

#include "kernels/cuda/slots/step.hpp"
#include "kernels/cuda/slots/update.hpp"

namespace tombola::kernels::cuda {

/// Every GPU with clusters has those of 8 CTAs. `resident_clusters` says whether it has larger
/// ones.
inline constexpr int largest_cluster = 16;

/// What the draw kernel needs of this GPU, and may use of it.
struct DrawSupport {
  std::size_t summary_bytes = 0;  ///< For each cluster, if shared memory has no room for them.
  bool has_clusters = false;      ///< The code that was loaded is for Hopper or later.
};

/// These load the kernels, so that no step waits for that.
cudaError_t prepare_draw(std::int32_t vocabulary_size, DrawSupport& support);
cudaError_t prepare_edits();
cudaError_t prepare_slots();

/// How many clusters of this size run at once with a multiprocessor for each CTA.
int resident_clusters(const DeviceState& state, int cluster_size);

struct DrawGrid {
  int clusters = 0;
  int cluster_size = 1;
  /// Lets the kernel start while `launch_prepare` or the draw of the heavy rows still runs.
  bool starts_early = false;
};

cudaError_t launch_draw(const DrawLaunch& launch, DrawGrid grid, cudaStream_t stream);
cudaError_t launch_edit_in_place(const DeviceState& state, std::int32_t rows, cudaStream_t stream);

// slots/ has what these do.
cudaError_t launch_prepare(const DeviceState& state, const ListedStep& step, cudaStream_t stream);
cudaError_t launch_prepare(const DrawLaunch& launch, cudaStream_t stream);
cudaError_t launch_commit(const DeviceState& state, std::int32_t entries, cudaStream_t stream);
cudaError_t launch_updates(const DeviceState& state, const SlotUpdate* updates, std::int32_t count,
                           const std::uint32_t* words, cudaStream_t stream);
cudaError_t launch_export(const DeviceState& state, std::int32_t slot, std::int32_t first,
                          SlotExport* out, cudaStream_t stream);

}  // namespace tombola::kernels::cuda
