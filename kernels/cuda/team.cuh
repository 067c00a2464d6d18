#pragma once

// The sets of threads that work on a row together, and their barriers.

#include "kernels/cuda/warp.cuh"

namespace tombola::kernels::cuda {

inline constexpr int worker_warps = 15;
inline constexpr int worker_threads = worker_warps * warp_size;
inline constexpr int cta_warps = worker_warps + 1;
inline constexpr int cta_threads = cta_warps * warp_size;

/// In the home CTA it is the leader.
__device__ inline bool is_last_warp() { return warp_index() == worker_warps; }

/// Has one lane of a warp write to shared memory, so that its other lanes see the write.
template <class Write>
__device__ inline void write_once(const Write& write) {
  __syncwarp();
  if (lane() == 0) write();
  __syncwarp();
}

// In the general path, the leader and the workers reach these barriers from different code. PTX
// defines that only for `barrier.sync`, and not for `bar.sync`, which is what `__syncthreads`
// becomes. `__syncwarp` first joins a warp's lanes after a loop that they left at different times;
// until then each of its shuffles takes several times as long.

__device__ inline void sync_cta() {
  __syncwarp();
  __barrier_sync(0);
}

/// For the first `warps` of a CTA.
__device__ inline void sync_warps(int warps) {
  __syncwarp();
  __barrier_sync_count(1, warps * warp_size);
}

__device__ inline void sync_workers() { sync_warps(worker_warps); }

// A team is the threads that run a function of the home CTA.

/// That of the fast path. All of its threads run the same code, so the compiler knows that whole
/// warps run it, and puts no check before their collective instructions.
struct WholeCta {
  static constexpr int warps = cta_warps;
  static constexpr int threads = cta_threads;
  static __device__ void sync() { __syncthreads(); }
};

/// That of the general path, in which the leader waits for its answer.
struct Workers {
  static constexpr int warps = worker_warps;
  static constexpr int threads = worker_threads;
  static __device__ void sync() { sync_workers(); }
};

// A row of the grid is a cluster. A GPU without clusters has clusters of one CTA.
__device__ inline int cluster_index() { return static_cast<int>(blockIdx.y); }
__device__ inline int cluster_count() { return static_cast<int>(gridDim.y); }

#if __CUDA_ARCH__ >= 900
__device__ inline int cluster_size() {
  int size;  // Read anew, or the compiler would keep it on the stack across calls.
  asm volatile("mov.u32 %0, %%nctaid.x;" : "=r"(size));
  return size;
}
__device__ inline int cluster_rank() { return static_cast<int>(blockIdx.x); }
__device__ inline void arrive_unordered() { __cluster_barrier_arrive_relaxed(); }
__device__ inline void arrive_at_cluster() { __cluster_barrier_arrive(); }
__device__ inline void wait_for_cluster() { __cluster_barrier_wait(); }
#else
__device__ inline int cluster_size() { return 1; }
__device__ inline int cluster_rank() { return 0; }
__device__ inline void arrive_unordered() {}
__device__ inline void arrive_at_cluster() {}
__device__ inline void wait_for_cluster() {}
#endif

__device__ inline void sync_cluster() {
  arrive_at_cluster();
  wait_for_cluster();
}

/// A barrier for all the threads of a row. Those of a cluster of one CTA reach it in the same code.
__device__ inline void sync_row() {
  if (cluster_size() > 1) {
    sync_cluster();
  } else {
    __syncthreads();
  }
}

// The same in two halves. The threads may reach the second from different code.

__device__ inline void arrive_at_row() {
  if (cluster_size() > 1) arrive_at_cluster();
}

__device__ inline void wait_for_row() { cluster_size() > 1 ? wait_for_cluster() : sync_cta(); }

}  // namespace tombola::kernels::cuda
