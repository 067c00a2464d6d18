// The batched top-k of the CUB that FlashInfer ships, which is its default in a CUDA graph.

#include <cuda/__execution/determinism.h>
#include <cuda/__execution/output_ordering.h>
#include <cuda/__execution/require.h>
#include <cuda/__execution/tie_break.h>
#include <cuda_bf16.h>

#include <cub/device/device_batched_topk.cuh>
#include <cuda/argument>
#include <cuda/iterator>

#include "bench/gpu/flashinfer/calls.hpp"

namespace tombola::bench::flashinfer_calls {
namespace {

template <class T>
auto row_starts(T* first, std::int64_t stride) {
  return cuda::make_strided_iterator(cuda::make_counting_iterator(first), stride);
}

auto row_sized(std::int64_t value) {
  return cuda::args::immediate{value, cuda::args::bounds<std::int64_t{1}, std::int64_t{1} << 21>()};
}

template <class T>
cudaError_t select(const Rows& rows, const Selection& out, void* space, std::size_t bytes) {
  namespace execution = cuda::execution;
  const cuda::std::execution::env fastest{
      execution::require(execution::determinism::not_guaranteed, execution::tie_break::unspecified,
                         execution::output_ordering::unsorted),
      cuda::stream_ref{rows.stream}};
  return cub::DeviceBatchedTopK::MaxPairs(
      space, bytes, row_starts(static_cast<const T*>(rows.data), rows.length),
      row_starts(static_cast<T*>(out.values), out.k),
      cuda::make_constant_iterator(cuda::make_counting_iterator(std::int32_t{0})),
      row_starts(out.ids, out.k), row_sized(rows.length), row_sized(out.k),
      cuda::args::immediate{std::int64_t{rows.count}}, fastest);
}

}  // namespace

cudaError_t select_cub(const Rows& rows, const Selection& out, void* space, std::size_t bytes) {
  return rows.bf16 ? select<nv_bfloat16>(rows, out, space, bytes)
                   : select<float>(rows, out, space, bytes);
}

}  // namespace tombola::bench::flashinfer_calls
