#pragma once

// FlashInfer's launches, one function each. All pointers are to device memory, and parameters are
// given per row. This folder is compiled as FlashInfer compiles itself: C++17 and fast math.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

namespace tombola::bench::flashinfer_calls {

/// Only the kernels with the widest loads are built, so `length` must be a multiple of this.
inline constexpr int length_multiple = 8;

/// The most values that `weigh_selection` takes from a row.
inline constexpr int max_selection = 64;

struct Rows {
  void* data = nullptr;
  bool bf16 = false;  ///< Otherwise f32.
  int count = 0;
  int length = 0;
  cudaStream_t stream = nullptr;
};

struct Draw {
  std::uint64_t* seeds = nullptr;
  std::uint64_t seed = 0;  ///< For Cake, which takes one seed and gives each row its own stream.
  std::int32_t* tokens = nullptr;
  bool* valid = nullptr;
};

/// The best `k` of each row, in no order.
struct Selection {
  int k = 0;
  void* values = nullptr;  ///< Of the rows' type.
  std::int32_t* ids = nullptr;
};

/// Cake's work space: `cake_slab_length()` weights and ids for each row, and a count.
struct Slab {
  float* weights = nullptr;
  std::int32_t* ids = nullptr;
  std::int32_t* counts = nullptr;
};

// sampling.cu. These take f32 rows only.
cudaError_t softmax(const Rows& logits, float* temperatures, float* probabilities);
cudaError_t draw_gumbel(const Rows& logits, const Draw& draw);
cudaError_t draw_plain(const Rows& probabilities, const Draw& draw);
cudaError_t draw_top_p(const Rows& probabilities, float* top_p, const Draw& draw);
cudaError_t draw_min_p(const Rows& probabilities, float* min_p, const Draw& draw);

// top_k.cu
inline constexpr std::size_t radix_state_bytes = std::size_t{1} << 20;
/// `state` starts as zeros, and the kernel leaves it so.
cudaError_t select_radix(const Rows& rows, const Selection& out, void* state);
cudaError_t select_filtered(const Rows& rows, const Selection& out);
/// `overflow` has 16 bytes for each logit.
cudaError_t select_in_clusters(const Rows& rows, const Selection& out, int cluster, void* overflow);

// cub_top_k.cu
cudaError_t select_cub(const Rows& rows, const Selection& out, void* space, std::size_t bytes);

// cake.cu
int cake_slab_length();
bool cake_is_planned(const Rows& rows);
cudaError_t cake_top_k_top_p(const Rows& probabilities, std::int32_t* top_k, float* top_p,
                             const Slab& slab, const Draw& draw);
cudaError_t cake_draw(const Rows& rows, float* top_p, const Slab& slab, const Draw& draw);

// glue.cu: one kernel for each run of PyTorch operations that FlashInfer puts between its own.
/// Widens to f32, and divides by the temperatures if there are any.
cudaError_t widen(const Rows& rows, const float* temperatures, float* out);
cudaError_t weigh_selection(const Rows& rows, const Selection& selection, const float* temperatures,
                            const Slab& slab);

}  // namespace tombola::bench::flashinfer_calls
