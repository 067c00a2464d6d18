#include "bench/gpu/probes.hpp"

namespace tombola::bench {
namespace {

constexpr int threads = 256;

__device__ unsigned sink;

template <int loads>
__global__ void __launch_bounds__(threads) read_kernel(const uint4* data, std::size_t count) {
  const std::size_t first = std::size_t{blockIdx.x} * threads * loads + threadIdx.x;
  uint4 words[loads];
#pragma unroll
  for (int i = 0; i < loads; ++i) {
    const std::size_t index = first + i * threads;
    words[i] = __ldcg(data + (index < count ? index : count - 1));
  }
  unsigned digest = 0;
#pragma unroll
  for (const uint4& word : words) digest += word.x ^ word.y ^ word.z ^ word.w;
  // Almost never true, but the compiler has to keep the loads.
  if (digest == 0x9E3779B9) sink = digest;
}

__global__ void stamp_kernel(std::uint64_t* time_ns) {
  std::uint64_t now = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  *time_ns = now;
}

}  // namespace

cudaError_t launch_read(const void* data, std::size_t bytes, int loads, cudaStream_t stream) {
  const auto kernel = loads == 1   ? read_kernel<1>
                      : loads == 2 ? read_kernel<2>
                      : loads == 4 ? read_kernel<4>
                                   : read_kernel<8>;
  const std::size_t ragged = -reinterpret_cast<std::uintptr_t>(data) % sizeof(uint4);
  if (bytes < ragged + sizeof(uint4)) return cudaErrorInvalidValue;
  const std::size_t count = (bytes - ragged) / sizeof(uint4);
  const auto blocks = static_cast<unsigned>((count - 1) / (threads * loads) + 1);
  kernel<<<blocks, threads, 0, stream>>>(
      reinterpret_cast<const uint4*>(static_cast<const char*>(data) + ragged), count);
  return cudaGetLastError();
}

cudaError_t launch_stamp(std::uint64_t* time_ns, cudaStream_t stream) {
  stamp_kernel<<<1, 1, 0, stream>>>(time_ns);
  return cudaGetLastError();
}

}  // namespace tombola::bench
