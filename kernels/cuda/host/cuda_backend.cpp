// The host side of the CUDA back end. A step's descriptors and changes go up on a stream of ours,
// beside the forward pass, and the host's stream gets one launch that waits for them.

#include <algorithm>
#include <array>
#include <vector>

#include "kernels/cuda/host/staging.hpp"
#include "kernels/cuda/host/step_checks.hpp"

namespace tombola::kernels {
namespace cuda {
namespace {

/// A CTA with less of a row than this costs more in barriers than it saves.
constexpr std::int32_t min_tokens_per_cta = 4096;

class CudaBackend final : public DeviceBackend {
 public:
  explicit CudaBackend(const DeviceOptions& options) : options_(options) {}

  ~CudaBackend() override {
    if (!upload_stream_) return;
    // Our stream waits for every draw, so this covers them all.
    const DeviceScope scope(options_.device);
    cudaStreamSynchronize(upload_stream_.get());
  }

  Status start() {
    const DeviceScope scope(options_.device);
    Status status = scope.status();
    if (status.ok()) status = status_of(create_streams_and_events(), "creating a stream");
    if (status.ok()) status = arrays_.allocate(options_, upload_stream_.get());
    if (status.ok()) status = status_of(load_kernels(), "loading the kernels (sm_80 or newer)");
    for (StepBuffers& buffers : buffers_) {
      if (status.ok()) status = buffers.staging.reserve(options_);
    }
    return status;
  }

  Result<Ticket> launch(const DeviceStep& step) override {
    const DeviceScope scope(options_.device);
    Status status = scope.status();
    if (status.ok()) status = check_step(step, options_);
    if (!status.ok()) return status;
    StepBuffers* const buffers = free_buffers();
    if (buffers == nullptr) return Status{Code::busy, "too many device steps are in flight"};
    status = buffers->staging.fill(step, arrays_);
    if (status.ok()) status = enqueue(step, *buffers);
    if (!status.ok()) return status;
    buffers->held = true;
    buffers->serial = ++launches_;
    return static_cast<Ticket>(buffers - buffers_.data());
  }

  bool finished(Ticket ticket) override {
    return cudaEventQuery(buffers_of(ticket).drawn.get()) != cudaErrorNotReady;
  }

  Status wait(Ticket ticket, bool sleep) override {
    const StepBuffers& buffers = buffers_of(ticket);
    const DeviceScope scope(options_.device);
    Status status = status_of(cudaEventSynchronize((sleep ? buffers.alarm : buffers.drawn).get()),
                              "running a step");
    if (!status.ok() || buffers.staging.was_run()) return status;
    return {Code::host_error,
            "launch_graph: it did not run the recorded draw on the step's stream"};
  }

  const DrawResult& result(Ticket ticket, std::int32_t row) const override {
    return buffers_of(ticket).staging.result(row);
  }

  const TokenLogprob* top_logprobs(Ticket ticket, std::int32_t row) const override {
    return buffers_of(ticket).staging.top_logprobs(row);
  }

  void release(Ticket ticket) override { buffers_.at(static_cast<int>(ticket)).held = false; }

  Result<const void*> copy_row(std::int32_t place, const void* row, DType dtype,
                               void* stream) override {
    const DeviceScope scope(options_.device);
    if (Status status = scope.status(); !status.ok()) return status;
    if (place >= std::ssize(row_copies_)) row_copies_.resize(place + 1);
    DeviceMemory& copy = row_copies_[place];
    const auto size = static_cast<std::size_t>(options_.vocabulary_size);
    cudaError_t error = copy ? cudaSuccess : allocate(copy, size * sizeof(float));
    if (error == cudaSuccess) {
      error = cudaMemcpyAsync(copy.get(), row, size * size_in_bytes(dtype), cudaMemcpyDefault,
                              static_cast<cudaStream_t>(stream));
    }
    if (error != cudaSuccess) return status_of(error, "copying a late row");
    return static_cast<const void*>(copy.get());
  }

  Status record(std::int32_t rows, void* stream) override {
    if (rows < 1) return {Code::invalid_argument, "rows: must be at least 1"};
    const DeviceScope scope(options_.device);
    cudaStreamCaptureStatus capture{};
    Status status = status_of(cudaStreamIsCapturing(static_cast<cudaStream_t>(stream), &capture),
                              "checking the stream");
    if (!status.ok()) return status;
    if (capture != cudaStreamCaptureStatusActive) {
      return {Code::invalid_argument, "stream: it is not capturing a graph"};
    }
    return status_of(draw(std::min(rows, options_.max_rows), static_cast<cudaStream_t>(stream)),
                     "recording the draw");
  }

 private:
  struct StepBuffers {
    Staging staging;
    StreamEvent drawn;
    StreamEvent alarm;  ///< Follows `drawn`, and wakes a sleeping thread.
    bool held = false;
    std::uint64_t serial = 0;
  };

  const StepBuffers& buffers_of(Ticket ticket) const {
    return buffers_.at(static_cast<int>(ticket));
  }

  cudaError_t load_kernels() {
    int clusters = 0;
    cudaError_t error =
        cudaDeviceGetAttribute(&clusters, cudaDevAttrClusterLaunch, options_.device);
    if (error == cudaSuccess) error = prepare_draw();
    if (error == cudaSuccess) error = prepare_edits();
    if (error != cudaSuccess || clusters == 0) return error;
    const int most = std::min(
        {options_.max_cluster, largest_cluster, options_.vocabulary_size / min_tokens_per_cta});
    for (int size = 2; size <= most; ++size) {
      resident_.at(size) = resident_clusters(arrays_.step(), size);
    }
    return cudaSuccess;
  }

  cudaError_t create_streams_and_events() {
    int priority = 0;
    cudaStream_t stream = nullptr;
    cudaError_t error = cudaDeviceGetStreamPriorityRange(nullptr, &priority);
    if (error == cudaSuccess) {
      error = cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, priority);
    }
    upload_stream_.reset(stream);
    if (error == cudaSuccess) error = create_event(uploaded_);
    for (StepBuffers& buffers : buffers_) {
      if (error == cudaSuccess) error = create_event(buffers.drawn);
      if (error == cudaSuccess) error = create_event(buffers.alarm, cudaEventBlockingSync);
    }
    return error;
  }

  /// One whose memory the device has finished with. Reusing the first keeps one buffer warm and
  /// lets only that one grow.
  StepBuffers* free_buffers() {
    StepBuffers* oldest = nullptr;
    for (StepBuffers& buffers : buffers_) {
      if (buffers.held) continue;
      if (cudaEventQuery(buffers.drawn.get()) != cudaErrorNotReady) return &buffers;
      if (oldest == nullptr || buffers.serial < oldest->serial) oldest = &buffers;
    }
    // Only a host that abandons steps faster than the device runs them waits here.
    if (oldest != nullptr) cudaEventSynchronize(oldest->drawn.get());
    return oldest;
  }

  /// Spreads each row over as many CTAs as can each have a multiprocessor.
  cudaError_t draw(std::int32_t chains, cudaStream_t stream) const {
    int size = largest_cluster;
    while (size > 1 && resident_.at(size) < chains) --size;
    return launch_draw(arrays_.step(), chains, size, stream);
  }

  Status enqueue(const DeviceStep& step, StepBuffers& buffers) {
    auto* const stream = static_cast<cudaStream_t>(step.stream);
    auto* const ours = upload_stream_.get();
    const auto rows = static_cast<std::int32_t>(step.rows.size());
    const std::int32_t chains = buffers.staging.chain_count();
    cudaError_t error = launch_upload(arrays_.step(), buffers.staging.rows(), rows, chains, ours);
    if (error == cudaSuccess) error = cudaEventRecord(uploaded_.get(), ours);
    if (error == cudaSuccess) error = cudaStreamWaitEvent(stream, uploaded_.get());

    Status status = status_of(error, "uploading a step");
    if (!status.ok()) {
      cudaStreamSynchronize(ours);
    } else if (step.edit_in_place) {
      status = status_of(launch_edit_in_place(arrays_.step(), rows, stream), "launching the edits");
    } else if (step.launch_graph != nullptr && *step.launch_graph) {
      status = launch_host_graph(*step.launch_graph);
    } else {
      status = status_of(draw(chains, stream), "launching the draw");
    }

    // Also after a failure: the staging memory and the descriptors on the device may still be in
    // use.
    error = cudaEventRecord(buffers.drawn.get(), stream);
    if (error == cudaSuccess) error = cudaStreamWaitEvent(ours, buffers.drawn.get());
    if (error == cudaSuccess) error = cudaEventRecord(buffers.alarm.get(), ours);
    return status.ok() ? status_of(error, "queueing a step") : status;
  }

  static Status launch_host_graph(const std::function<void()>& launch_graph) {
    try {
      launch_graph();
      return {};
    } catch (const std::exception& error) {
      return {Code::host_error, std::string("launch_graph: ") + error.what()};
    } catch (...) {
      return {Code::host_error, "launch_graph: it threw"};
    }
  }

  DeviceOptions options_;
  std::array<int, largest_cluster + 1> resident_{};  ///< Clusters that run at once, by their size.
  Stream upload_stream_;
  StreamEvent uploaded_;
  DeviceArrays arrays_;
  std::array<StepBuffers, max_steps_in_flight> buffers_;
  std::vector<DeviceMemory> row_copies_;
  std::uint64_t launches_ = 0;
};

}  // namespace
}  // namespace cuda

Result<std::unique_ptr<DeviceBackend>> DeviceBackend::create(const DeviceOptions& options) {
  int devices = 0;
  Status status = cuda::status_of(cudaGetDeviceCount(&devices), "looking for cuda_device");
  if (!status.ok()) return status;
  if (options.device < 0 || options.device >= devices) {
    return Status{Code::invalid_argument, "cuda_device: there is no device " +
                                              std::to_string(options.device) + " among " +
                                              std::to_string(devices)};
  }
  auto backend = std::make_unique<cuda::CudaBackend>(options);
  status = backend->start();
  if (!status.ok()) return status;
  return std::unique_ptr<DeviceBackend>(std::move(backend));
}

}  // namespace tombola::kernels
