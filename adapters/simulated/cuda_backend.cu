// A pass is three kernels, like a decoder's: read the tokens, stream the weights, write the logits.

#include <cuda_runtime.h>

#include <algorithm>
#include <array>
#include <string>

#include "adapters/simulated/backend.hpp"

#define RETURN_ON_ERROR(call)                                                               \
  if (const cudaError_t error = (call); error != cudaSuccess) {                             \
    return Status{Code::device_error, std::string(#call ": ") + cudaGetErrorString(error)}; \
  }

namespace tombola::simulated {
namespace {

using Word = unsigned long long;  // What CUDA's atomics take.

constexpr int block_threads = 256;
constexpr int blocks_per_row = 16;
constexpr std::size_t weight_vectors = (std::size_t{256} << 20) / sizeof(uint4);  // Beyond any L2.

struct DeviceChunk {
  const Token* tokens;
  std::int32_t count;
  std::int32_t position;
  std::int32_t slot;
  std::int32_t row;  ///< Negative if it wants no logits.
};

struct PassTime {
  Word start_ns;
  Word end_ns;
};

__device__ Word now_ns() {
  Word time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

/// A block for each chunk.
__global__ void read_tokens(const DeviceChunk* chunks, Word* digests, std::int32_t* pool_row_of,
                            std::int32_t pool_rows, PassTime* time) {
  __shared__ Word sum;
  if (threadIdx.x == 0) {
    if (blockIdx.x == 0) time->start_ns = now_ns();
    sum = 0;
  }
  __syncthreads();
  const DeviceChunk chunk = chunks[blockIdx.x];
  for (int i = static_cast<int>(threadIdx.x); i < chunk.count; i += block_threads) {
    atomicAdd(&sum, static_cast<Word>(token_digest(chunk.position + i, chunk.tokens[i])));
  }
  __syncthreads();
  if (threadIdx.x != 0) return;
  const Word digest = sum + (chunk.position == 0 ? 0 : digests[chunk.slot]);
  digests[chunk.slot] = digest;
  if (chunk.row >= 0) pool_row_of[chunk.row] = pool_row(digest, pool_rows);
}

/// Keeps the memory bus busy until the pass has lasted `duration_ns`.
__global__ void stream_weights(const uint4* weights, unsigned* sink, Word duration_ns,
                               PassTime* time) {
  const Word end_ns = time->start_ns + duration_ns;
  const std::size_t stride = static_cast<std::size_t>(gridDim.x) * block_threads;
  std::size_t next = static_cast<std::size_t>(blockIdx.x) * block_threads + threadIdx.x;
  unsigned bits = 0;
  while (now_ns() < end_ns) {
    for (int i = 0; i < 4; ++i, next += stride) {
      const uint4 vector = weights[next % weight_vectors];
      bits |= vector.x | vector.y | vector.z | vector.w;
    }
  }
  if (bits != 0) *sink = bits;  // Never, but the compiler cannot drop the loads.
  if (threadIdx.x == 0) atomicMax(&time->end_ns, now_ns());
}

/// `blocks_per_row` blocks for each row.
__global__ void write_logits(const float* __restrict__ pool, const std::int32_t* pool_row_of,
                             float* __restrict__ logits, std::int32_t size, PassTime* time) {
  const std::size_t row = blockIdx.x / blocks_per_row;
  const float* from = pool + static_cast<std::size_t>(pool_row_of[row]) * size;
  float* to = logits + row * size;
  const int first = static_cast<int>(blockIdx.x % blocks_per_row * block_threads + threadIdx.x);
  for (int i = first; i < size; i += blocks_per_row * block_threads) to[i] = from[i];
  __syncthreads();
  if (threadIdx.x == 0) atomicMax(&time->end_ns, now_ns());
}

__global__ void copy_digest(Word* digests, std::int32_t from, std::int32_t to) {
  if (threadIdx.x == 0) digests[to] = digests[from];
}

struct FreeOnDevice {
  void operator()(void* memory) const { cudaFree(memory); }
};
struct FreePinned {
  void operator()(void* memory) const { cudaFreeHost(memory); }
};
template <class T>
using DeviceArray = std::unique_ptr<T[], FreeOnDevice>;
template <class T>
using PinnedArray = std::unique_ptr<T[], FreePinned>;

template <class T>
cudaError_t allocate(PinnedArray<T>& array, std::size_t count) {
  T* memory = nullptr;
  const cudaError_t error = cudaMallocHost(&memory, count * sizeof(T));
  if (error == cudaSuccess) array.reset(memory);
  return error;
}

/// A pass's input in pinned memory, which the device reads in place: a copy would cost a launch.
struct Staging {
  PinnedArray<DeviceChunk> chunks;
  PinnedArray<Token> tokens;
  std::size_t token_capacity = 0;
  cudaEvent_t was_read = nullptr;
};

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(const SimulatedOptions& options)
      : options_(options), device_(options.cuda_device.value_or(0)) {}

  ~CudaBackend() override {
    if (stream_ == nullptr) return;
    cudaStreamSynchronize(stream_);
    for (Staging& staging : ring_) {
      if (staging.was_read != nullptr) cudaEventDestroy(staging.was_read);
    }
    cudaStreamDestroy(stream_);
  }

  Status set_up() {
    RETURN_ON_ERROR(cudaSetDevice(device_));
    RETURN_ON_ERROR(cudaDeviceGetAttribute(&processors_, cudaDevAttrMultiProcessorCount, device_));
    RETURN_ON_ERROR(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
    const std::vector<float> pool = make_pool(options_);
    const std::size_t sequences = options_.max_sequences;
    RETURN_ON_ERROR(allocate_zeroed(pool_, pool.size()));
    RETURN_ON_ERROR(allocate_zeroed(logits_, sequences * options_.vocabulary_size));
    RETURN_ON_ERROR(allocate_zeroed(weights_, weight_vectors));
    RETURN_ON_ERROR(allocate_zeroed(sink_, 1));
    RETURN_ON_ERROR(allocate_zeroed(digests_, sequences));
    RETURN_ON_ERROR(allocate_zeroed(pool_row_of_, sequences));
    RETURN_ON_ERROR(allocate_zeroed(times_, logged_passes));
    RETURN_ON_ERROR(cudaMemcpyAsync(pool_.get(), pool.data(), pool.size() * sizeof(float),
                                    cudaMemcpyHostToDevice, stream_));
    RETURN_ON_ERROR(cudaStreamSynchronize(stream_));
    for (Staging& staging : ring_) {
      RETURN_ON_ERROR(allocate(staging.chunks, sequences));
      RETURN_ON_ERROR(allocate(staging.tokens, usual_batch_tokens));
      staging.token_capacity = usual_batch_tokens;
      RETURN_ON_ERROR(cudaEventCreateWithFlags(&staging.was_read, cudaEventDisableTiming));
    }
    return {};
  }

  Result<Logits> run(std::span<const Chunk> chunks, std::span<const std::int32_t> slots,
                     std::int64_t pass) override {
    RETURN_ON_ERROR(cudaSetDevice(device_));
    Staging& staging = ring_[pass % ring_.size()];
    const Result<std::int32_t> rows = stage(chunks, slots, staging);
    if (!rows.ok()) return rows.status();

    PassTime* time = times_.get() + pass % logged_passes;
    RETURN_ON_ERROR(launch(read_tokens, chunks.size(), staging.chunks.get(), digests_.get(),
                           pool_row_of_.get(), options_.pool_rows, time));
    RETURN_ON_ERROR(cudaEventRecord(staging.was_read, stream_));
    RETURN_ON_ERROR(launch(stream_weights, processors_ * 4, weights_.get(), sink_.get(),
                           std::chrono::nanoseconds(options_.forward_time).count(), time));
    if (*rows > 0) {
      RETURN_ON_ERROR(launch(write_logits, *rows * blocks_per_row, pool_.get(), pool_row_of_.get(),
                             logits_.get(), options_.vocabulary_size, time));
    }
    return Logits{
        .data = logits_.get(), .rows = *rows, .memory = Memory::device, .stream = stream_};
  }

  Status copy_slot(std::int32_t from, std::int32_t to) override {
    RETURN_ON_ERROR(cudaSetDevice(device_));
    RETURN_ON_ERROR(launch(copy_digest, 1, digests_.get(), from, to));
    return {};
  }

  Token* device_tokens(std::int32_t count) override {
    if (cudaSetDevice(device_) != cudaSuccess) return nullptr;
    return allocate_zeroed(tokens_, count) == cudaSuccess ? tokens_.get() : nullptr;
  }

  Status read_times(std::int64_t first, std::span<SimulatedPass> passes) override {
    std::vector<PassTime> times(logged_passes);
    RETURN_ON_ERROR(cudaSetDevice(device_));
    RETURN_ON_ERROR(cudaMemcpyAsync(times.data(), times_.get(), times.size() * sizeof(PassTime),
                                    cudaMemcpyDeviceToHost, stream_));
    RETURN_ON_ERROR(cudaStreamSynchronize(stream_));
    for (SimulatedPass& pass : passes) {
      const PassTime& time = times[first++ % logged_passes];
      pass.start_ns = static_cast<std::int64_t>(time.start_ns);
      pass.end_ns = static_cast<std::int64_t>(time.end_ns);
    }
    return {};
  }

 private:
  static constexpr std::size_t usual_batch_tokens = 16384;

  /// Unlike `cudaGetLastError`, it cannot mistake somebody else's error for its own.
  template <class... Parameters, class... Arguments>
  cudaError_t launch(void (*kernel)(Parameters...), std::size_t blocks, Arguments... arguments) {
    cudaLaunchConfig_t config{};
    config.gridDim = dim3(static_cast<unsigned>(blocks));
    config.blockDim = dim3(block_threads);
    config.stream = stream_;
    return cudaLaunchKernelEx(&config, kernel, static_cast<Parameters>(arguments)...);
  }

  template <class T>
  cudaError_t allocate_zeroed(DeviceArray<T>& array, std::size_t count) {
    T* memory = nullptr;
    const cudaError_t error = cudaMalloc(&memory, count * sizeof(T));
    if (error != cudaSuccess) return error;
    array.reset(memory);
    return cudaMemsetAsync(memory, 0, count * sizeof(T), stream_);
  }

  /// Returns the number of rows.
  static Result<std::int32_t> stage(std::span<const Chunk> chunks,
                                    std::span<const std::int32_t> slots, Staging& staging) {
    RETURN_ON_ERROR(cudaEventSynchronize(staging.was_read));
    std::size_t token_count = 0;
    for (const Chunk& chunk : chunks) token_count += chunk.tokens.size();
    if (token_count > staging.token_capacity) {
      RETURN_ON_ERROR(allocate(staging.tokens, token_count));
      staging.token_capacity = token_count;
    }
    std::int32_t rows = 0;
    Token* tokens = staging.tokens.get();
    for (std::size_t i = 0; i < chunks.size(); ++i) {
      const Chunk& chunk = chunks[i];
      const bool on_device = chunk.device_token != nullptr;
      staging.chunks[i] = {on_device ? chunk.device_token : tokens,
                           on_device ? 1 : static_cast<std::int32_t>(chunk.tokens.size()),
                           chunk.position, slots[i], chunk.wants_logits ? rows++ : -1};
      tokens = std::copy(chunk.tokens.begin(), chunk.tokens.end(), tokens);
    }
    return rows;
  }

  SimulatedOptions options_;
  int device_;
  int processors_ = 0;
  cudaStream_t stream_ = nullptr;
  std::array<Staging, 4> ring_;
  DeviceArray<float> pool_;
  DeviceArray<float> logits_;
  DeviceArray<uint4> weights_;
  DeviceArray<unsigned> sink_;
  DeviceArray<Word> digests_;
  DeviceArray<std::int32_t> pool_row_of_;
  DeviceArray<PassTime> times_;
  DeviceArray<Token> tokens_;
};

}  // namespace

Result<std::unique_ptr<Backend>> make_cuda_backend(const SimulatedOptions& options) {
  auto backend = std::make_unique<CudaBackend>(options);
  if (Status status = backend->set_up(); !status.ok()) return status;
  return std::unique_ptr<Backend>(std::move(backend));
}

}  // namespace tombola::simulated
