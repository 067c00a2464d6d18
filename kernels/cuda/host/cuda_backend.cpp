// The host side of the CUDA back end: which kernels a call launches, and on which stream.
// slots/step.hpp names the parts of a step.

#include <algorithm>
#include <array>
#include <vector>

#include "kernels/cuda/host/context.hpp"
#include "kernels/cuda/host/device_memory.hpp"
#include "kernels/cuda/host/heavy_slots.hpp"
#include "kernels/cuda/host/step_checks.hpp"
#include "kernels/cuda/host/work_order.hpp"
#include "kernels/cuda/launch.hpp"
#include "protocol/failure.hpp"

namespace tombola::kernels {
namespace cuda {
namespace {

/// A CTA with less of a row than this costs more in barriers than it saves.
constexpr std::int32_t min_tokens_per_cta = 4096;

cudaStream_t as_stream(void* stream) { return static_cast<cudaStream_t>(stream); }

/// Keeps the first error of a series of calls. The calls go on after one, so that the events that
/// guard memory are still recorded.
class FirstError {
 public:
  void operator+=(cudaError_t error) {
    if (error_ == cudaSuccess) error_ = error;
  }
  bool none() const { return error_ == cudaSuccess; }
  Status status(const char* doing) const { return status_of(error_, doing); }

 private:
  cudaError_t error_ = cudaSuccess;
};

Status launch_host_graph(const std::function<void()>& launch_graph) {
  try {
    launch_graph();
    return {};
  } catch (const std::exception& error) {
    return {Code::host_error, std::string("launch_graph: ") + error.what()};
  } catch (...) {
    return {Code::host_error, "launch_graph: it threw"};
  }
}

bool has_host_integers(const ArrayStep& step) {
  return std::ranges::any_of(
      std::array{&step.slots, &step.skip, &step.index, &step.drafts, &step.parents},
      [](const Integers* each) { return each->data != nullptr && each->memory == Memory::host; });
}

class CudaBackend final : public DeviceBackend {
 public:
  explicit CudaBackend(const DeviceOptions& options) : options_(options), heavy_(options.slots) {}

  ~CudaBackend() override {
    if (!owned_) return;
    const ContextScope scope(context_);
    owned_->order.finish();
    owned_.reset();
    cudaGetLastError();
  }

  Status start() {
    if (Status status = context_.retain(options_.device); !status.ok()) return status;
    const ContextScope scope(context_);
    owned_.emplace();
    Status status = status_of(order().create(), "creating a stream");
    if (!status.ok()) return status;
    const Result<DeviceState> state = allocate_state(options_, order().ours(), owned_->memory);
    if (!state.ok()) return state.status();
    state_ = *state;
    options_.text = {};
    status = status_of(load_kernels(), "loading the kernels (sm_80 or newer)");
    return status.ok() ? owned_->buffers.create(options_) : status;
  }

  Status update(const SlotUpdates& updates, std::optional<void*> host) override {
    const ContextScope scope(context_);
    auto* const stream = host ? order().beside(as_stream(*host)) : order().ours();
    if (stream != order().ours()) {
      if (Status status = check_stream(stream, options_.device); !status.ok()) return status;
    }
    PinnedBuffer& buffer = owned_->buffers.take();
    const StagedUpdates staged =
        buffer.fill([&](BumpAllocator& memory) { return stage(updates, memory); });
    FirstError error;
    error += order().begin(stream);
    const auto start = [&](const SlotUpdate* first, std::size_t count) {
      if (count == 0 || !error.none()) return;
      error += launch_updates(state_, first, static_cast<int>(count), staged.words, stream);
    };
    heavy_.update(updates);
    start(staged.clears, updates.clears().size());
    start(staged.changes, updates.changes().size());
    error += order().end(stream, buffer.done.get());
    if (!host && order().has_replays()) error += order().finish();
    return error.status("updating sequences");
  }

  Result<const SlotExport*> fetch(std::int32_t slot, std::int32_t first) override {
    const ContextScope scope(context_);
    PinnedBuffer& buffer = owned_->buffers.take();
    auto* const out = reinterpret_cast<SlotExport*>(buffer.reserve(sizeof(SlotExport)));
    FirstError error;
    error += order().begin(order().ours());
    error += launch_export(state_, slot, first, out, order().ours());
    error += order().end(order().ours(), buffer.done.get());
    error += order().finish();
    if (!error.none()) return error.status("reading a sequence back");
    return out;
  }

  Status step(const ArrayStep& given) override {
    const ContextScope scope(context_);
    auto* const stream = as_stream(given.logits.stream);
    const Result<bool> capturing = is_capturing(stream, options_.device);
    if (!capturing.ok()) return capturing.status();
    if (Status status = check_step(given, options_, *capturing); !status.ok()) return status;
    DrawLaunch launch = DrawLaunch::of(state_, given);
    const bool uploads_masks = given.mask != nullptr && given.mask_memory == Memory::host;
    FirstError error;
    if (*capturing) {
      error += order().expect_replays();
      if (uploads_masks) error += upload_masks(launch, stream);
      if (error.none()) error += prepare_and_draw(launch, stream);
      if (error.none()) error += launch_commit(state_, given.size, stream);
      return error.status("recording a step");
    }

    // A pinned mask is the host's own, but taking a buffer bounds how many are in flight.
    cudaEvent_t drawn = nullptr;
    if (uploads_masks || has_host_integers(given)) {
      PinnedBuffer& buffer = owned_->buffers.take();
      launch.arrays = buffer.fill([&](BumpAllocator& memory) { return stage(given, memory); });
      drawn = buffer.done.get();
    }
    auto* const beside = order().beside(stream);
    if (uploads_masks) {
      error += order().begin(beside);
      error += upload_masks(launch, beside);
      error += order().end(beside);
    }
    error += order().begin(stream);
    if (error.none()) error += draw_heavy_rows(launch, stream);
    if (error.none()) error += prepare_and_draw(launch, stream);
    error += order().end(stream, drawn);
    if (error.none()) error += commit(given.size, beside);
    return error.status("queueing a step");
  }

  Result<Ticket> launch(const DeviceStep& step) override {
    std::optional<ContextScope> scope(context_);
    if (Status status = check_step(step, options_); !status.ok()) return status;
    if (owned_->buffers.held_count() == max_steps_in_flight) {
      return Status{Code::busy, "too many device steps are in flight"};
    }
    PinnedBuffer& buffer = owned_->buffers.take();
    buffer.fill([&](BumpAllocator& memory) { buffer.step.stage(step, state_, memory); });
    const std::int32_t rows = buffer.step.listed().count;
    auto* const stream = as_stream(step.stream);
    auto* const beside = order().beside(stream);
    FirstError error;
    error += order().begin(beside);
    error += launch_prepare(state_, buffer.step.listed(), beside);
    error += order().end(beside, buffer.done.get());
    error += order().begin(stream);
    if (!error.none()) return error.status("uploading a step");

    Status of_host;
    if (step.edit_in_place) {
      error += launch_edit_in_place(state_, rows, stream);
    } else if (step.launch_graph != nullptr) {
      // A replay at any other time finds the flag clear, and writes nothing.
      error += cudaMemsetAsync(state_.armed, 1, sizeof(std::int32_t), stream);
      scope.reset();
      of_host = launch_host_graph(*step.launch_graph);
      scope.emplace(context_);
      error += cudaMemsetAsync(state_.armed, 0, sizeof(std::int32_t), stream);
    } else {
      error += launch_draw({.state = state_}, grid_for(rows, stream), stream);
    }
    for (std::int32_t i = 0; i < std::ssize(step.downloads); ++i) {
      error += cudaMemcpyAsync(buffer.step.download(i).data(), step.downloads[i].data,
                               step.downloads[i].bytes, cudaMemcpyDefault, stream);
    }
    error += order().end(stream, buffer.done.get());
    error += order().begin(order().ours());
    error += cudaEventRecord(buffer.alarm.get(), order().ours());
    if (std::ranges::any_of(step.rows, &DeviceRow::commits)) error += commit(rows, beside);
    if (!of_host.ok()) return of_host;
    if (!error.none()) return error.status("queueing a step");
    buffer.held = true;
    return static_cast<Ticket>(owned_->buffers.index_of(buffer));
  }

  bool finished(Ticket ticket) override {
    const ContextScope scope(context_);
    return cudaEventQuery(buffer_of(ticket).done.get()) != cudaErrorNotReady;
  }

  Status wait(Ticket ticket, bool sleep) override {
    const PinnedBuffer& buffer = buffer_of(ticket);
    const ContextScope scope(context_);
    Status status = status_of(cudaEventSynchronize((sleep ? buffer.alarm : buffer.done).get()),
                              "running a step");
    if (!status.ok() || buffer.step.listed().only_edits || buffer.step.was_run()) return status;
    return {Code::host_error,
            "launch_graph: it did not run the recorded draw on the step's stream"};
  }

  const DrawResult& result(Ticket ticket, std::int32_t row) const override {
    return buffer_of(ticket).step.result(row);
  }

  const TokenLogprob* top_logprobs(Ticket ticket, std::int32_t row) const override {
    return buffer_of(ticket).step.top_logprobs(row);
  }

  std::span<const std::byte> download(Ticket ticket, std::int32_t index) const override {
    return buffer_of(ticket).step.download(index);
  }

  void release(Ticket ticket) override {
    owned_->buffers.at(static_cast<int>(ticket)).held = false;
  }

  Result<const void*> copy_row(std::int32_t place, const void* row, DType dtype,
                               void* stream) override {
    const ContextScope scope(context_);
    if (place >= std::ssize(owned_->row_copies)) owned_->row_copies.resize(place + 1);
    DeviceMemory& copy = owned_->row_copies[place];
    const auto size = static_cast<std::size_t>(options_.vocabulary_size);
    cudaError_t error = copy ? cudaSuccess : allocate(copy, size * sizeof(float));
    if (error == cudaSuccess) {
      error = cudaMemcpyAsync(copy.get(), row, size * size_in_bytes(dtype), cudaMemcpyDefault,
                              as_stream(stream));
    }
    if (error != cudaSuccess) return status_of(error, "copying a late row");
    return static_cast<const void*>(copy.get());
  }

  Status record(std::int32_t rows, void* stream) override {
    if (rows < 1) return {Code::invalid_argument, "rows: must be at least 1"};
    const ContextScope scope(context_);
    const Result<bool> capturing = is_capturing(as_stream(stream), options_.device);
    if (!capturing.ok()) return capturing.status();
    if (!*capturing) return {Code::invalid_argument, "stream: it is not capturing a graph"};
    const DrawGrid grid = grid_for(std::min(rows, options_.max_rows), as_stream(stream));
    return status_of(launch_draw({.source = DrawLaunch::Source::recorded, .state = state_}, grid,
                                 as_stream(stream)),
                     "recording the draw");
  }

 private:
  /// All that must be freed within a `ContextScope`.
  struct Owned {
    DeviceMemory memory;
    std::vector<DeviceMemory> row_copies;
    PinnedBuffers buffers;
    WorkOrder order;
  };

  WorkOrder& order() { return owned_->order; }

  const PinnedBuffer& buffer_of(Ticket ticket) const {
    return owned_->buffers.at(static_cast<int>(ticket));
  }

  cudaError_t load_kernels() {
    cudaError_t error = prepare_draw(options_.vocabulary_size, support_);
    if (error == cudaSuccess) error = prepare_edits();
    if (error == cudaSuccess) error = prepare_slots();
    if (support_.summary_bytes == 0) state_.summaries = nullptr;
    if (error != cudaSuccess || !support_.has_clusters) return error;
    const int most = std::min(
        {options_.max_cluster, largest_cluster, options_.vocabulary_size / min_tokens_per_cta});
    for (int size = 2; size <= most; ++size) resident_.at(size) = resident_clusters(state_, size);
    return cudaSuccess;
  }

  /// Spreads each row over as many CTAs as can each have a multiprocessor.
  DrawGrid grid_for(std::int32_t rows, cudaStream_t stream) const {
    int size = largest_cluster;
    while (size > 1 && resident_.at(size) < rows) --size;
    return {rows, size > 1 && is_green(stream) ? 1 : size};
  }

  /// The draw reads a mask more than once, and each read of pinned memory would cross the bus.
  cudaError_t upload_masks(DrawLaunch& launch, cudaStream_t stream) const {
    ArrayStep& step = launch.arrays;
    const std::int32_t words = std::min(step.mask_words, state_.bitmap_words);
    const std::size_t bytes = words * sizeof(std::int32_t);
    const cudaError_t error =
        cudaMemcpy2DAsync(state_.masks, bytes, step.mask, step.mask_words * sizeof(std::int32_t),
                          bytes, launch.positions, cudaMemcpyHostToDevice, stream);
    step.mask = reinterpret_cast<const std::int32_t*>(state_.masks);
    step.mask_words = words;
    return error;
  }

  /// Draws them first if they get much larger clusters that way, and has `launch` leave them out.
  cudaError_t draw_heavy_rows(DrawLaunch& launch, cudaStream_t stream) const {
    const HeavySlots& heavy = heavy_.few();
    // The two launches would use the same summaries, if those are in device memory.
    if (heavy.count == 0 || launch.source != DrawLaunch::Source::slots ||
        state_.summaries != nullptr) {
      return cudaSuccess;
    }
    const DrawGrid grid = grid_for(heavy.count, stream);
    if (grid.cluster_size < 2 * grid_for(launch.positions, stream).cluster_size) return cudaSuccess;
    launch.heavy = heavy;
    DrawLaunch first = launch;
    first.draws_heavy = true;
    return launch_draw(first, grid, stream);
  }

  cudaError_t prepare_and_draw(const DrawLaunch& launch, cudaStream_t stream) const {
    DrawGrid grid = grid_for(launch.positions, stream);
    grid.starts_early = launch.heavy.count > 0;
    if (launch.source == DrawLaunch::Source::prepared) {
      if (const cudaError_t error = launch_prepare(launch, stream); error != cudaSuccess) {
        return error;
      }
      grid.starts_early = support_.has_clusters;
    }
    return launch_draw(launch, grid, stream);
  }

  cudaError_t commit(std::int32_t entries, cudaStream_t stream) {
    cudaError_t error = stream == order().ours() ? order().begin(stream) : cudaSuccess;
    if (error == cudaSuccess) error = launch_commit(state_, entries, stream);
    return error == cudaSuccess ? order().end(stream) : error;
  }

  DeviceOptions options_;
  HeavySlotTracker heavy_;
  PrimaryContext context_;
  std::optional<Owned> owned_;
  DeviceState state_;
  DrawSupport support_;
  std::array<int, largest_cluster + 1> resident_{};  ///< Clusters that run at once, by their size.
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
  status = guarded([&] { return backend->start(); });
  if (!status.ok()) return status;
  return std::unique_ptr<DeviceBackend>(std::move(backend));
}

}  // namespace tombola::kernels
