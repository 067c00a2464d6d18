#define LOAD_ELEMENTS (16 / sizeof(DType))
#include "bench/gpu/flashinfer/widest_loads.cuh"
//
#include <flashinfer/fast_topk_clusters_exact.cuh>
#include <flashinfer/math.cuh>
#include <flashinfer/topk.cuh>

#include "bench/gpu/flashinfer/calls.hpp"

namespace tombola::bench::flashinfer_calls {
namespace {

namespace peer = flashinfer::sampling;

template <class Launch>
cudaError_t typed(const Rows& rows, const Selection& out, Launch launch) {
  if (rows.bf16) {
    return launch(static_cast<nv_bfloat16*>(rows.data), static_cast<nv_bfloat16*>(out.values));
  }
  return launch(static_cast<float*>(rows.data), static_cast<float*>(out.values));
}

/// FlashInfer's rule: as many candidates as let two blocks share a multiprocessor.
int cached_candidates(int k) {
  int shared_bytes = 0;
  cudaDeviceGetAttribute(&shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0);
  return (shared_bytes / 2 - peer::get_shared_mem_bytes(k, 0) - 1024) / 16;
}

}  // namespace

cudaError_t select_radix(const Rows& rows, const Selection& out, void* state) {
  return typed(rows, out, [&](auto* logits, auto* values) {
    return peer::RadixTopKMultiCTA(logits, out.ids, values, static_cast<int*>(nullptr), rows.count,
                                   out.k, rows.length, static_cast<peer::RadixRowState*>(state),
                                   /*deterministic=*/false, rows.stream);
  });
}

cudaError_t select_filtered(const Rows& rows, const Selection& out) {
  return typed(rows, out, [&](auto* logits, auto* values) {
    return peer::FilteredTopK(logits, out.ids, values, static_cast<const int*>(nullptr), rows.count,
                              out.k, rows.length, /*deterministic=*/false, peer::TopKTieBreak::None,
                              rows.stream);
  });
}

cudaError_t select_in_clusters(const Rows& rows, const Selection& out, int cluster,
                               void* overflow) {
  return typed(rows, out, [&](auto* logits, auto* values) {
    peer::launch_fast_topk_clusters_exact(
        logits, out.ids, values, rows.length, /*pre_hist=*/nullptr, static_cast<int*>(overflow),
        /*overflow_stride=*/rows.length / cluster, rows.count, /*logit_stride=*/rows.length,
        /*indices_stride=*/out.k, cached_candidates(out.k), cluster, /*pdl_enabled=*/true, out.k,
        rows.stream);
    return cudaGetLastError();
  });
}

}  // namespace tombola::bench::flashinfer_calls
