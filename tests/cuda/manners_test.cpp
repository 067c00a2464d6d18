// Tombola as a guest in the host's CUDA context.

#include <cuda.h>

#include <thread>

#include "tests/cuda/gpu_memory.hpp"
#include "tests/runtime/toy.hpp"

namespace tombola::testing {
namespace {

/// The tests link no driver, so that they start on a machine without one.
template <class Function>
Function* driver_function(const char* name) {
  void* found = nullptr;
  REQUIRE(cudaGetDriverEntryPointByVersion(name, &found, 12050, cudaEnableDefault) == cudaSuccess);
  REQUIRE(found != nullptr);
  return reinterpret_cast<Function*>(found);
}

#define DRIVER(name, ...) REQUIRE(driver_function<decltype(name)>(#name)(__VA_ARGS__) == 0)

/// A sampler, and a row whose token is 7.
struct Guest {
  static constexpr std::int32_t size = 128'256;

  static std::vector<float> peaked() {
    std::vector<float> values(size);
    values[7] = 50;
    return values;
  }

  Step step(void* on_stream) const {
    return {
        .logits = {.data = logits.data(), .rows = 1, .memory = Memory::device, .stream = on_stream},
        .rows = {&row, 1}};
  }

  /// -1 if the step fails.
  Token draw(const Step& step) {
    std::vector<Event> events;
    return sampler->sample(step, events).ok() ? events.at(0).token.value_or(-1) : -1;
  }

  DeviceArray<float> logits{peaked()};
  DeviceStream stream;
  DeviceStream capturing;
  std::optional<Sampler> sampler =
      must(Sampler::create(must(Runtime::create({.workers = 2})),
                           {.vocabulary = {.size = size}, .max_sequences = 4, .cuda_device = 0}));
  Row row{open(*sampler, {.params = {.top_k = 40}})};
};

TEST_CASE("a draw is recorded while a step is unreceived and the descriptor is in use",
          "[manners]") {
  need_gpu();
  Guest guest;
  guest.sampler->descriptor();
  must(guest.sampler->post(guest.step(guest.stream.get())));
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
  const Graph graph(guest.capturing.get(),
                    [&] { must(guest.sampler->record(1, guest.capturing.get())); });
  CHECK(receive_rows(*guest.sampler, 1).at(0).token == 7);
}

TEST_CASE("a step on another thread does not spoil a capture", "[manners]") {
  need_gpu();
  Guest guest;
  Token token = 0;
  const Graph graph(guest.capturing.get(), [&] {
    std::jthread([&] { token = guest.draw(guest.step(guest.stream.get())); }).join();
  });
  CHECK(token == 7);
}

TEST_CASE("nor does the thread that watches the device", "[manners]") {
  need_gpu();
  Guest guest;
  const int descriptor = guest.sampler->descriptor();
  std::optional<HeldStream> held(guest.stream.get());
  must(guest.sampler->post(guest.step(guest.stream.get())));
  guest.row = {open(*guest.sampler, {})};
  must(guest.sampler->post(guest.step(guest.stream.get())));
  const Graph graph(guest.capturing.get(), [&] {
    held.reset();
    CHECK(readable(descriptor, 10'000));
    std::this_thread::sleep_for(std::chrono::milliseconds(100));  // For the second step's wait.
  });
  CHECK(receive_rows(*guest.sampler, 2).size() == 2);
}

TEST_CASE("nor does freeing a sampler", "[manners]") {
  need_gpu();
  Guest guest;
  CHECK(guest.draw(guest.step(guest.stream.get())) == 7);
  const Graph graph(guest.capturing.get(), [&] { guest.sampler.reset(); });
}

TEST_CASE("a recorded draw that is replayed outside a step writes nothing", "[manners]") {
  need_gpu();
  Guest guest;
  auto* const stream = guest.stream.get();
  const Graph graph(stream, [&] { must(guest.sampler->record(1, stream)); });
  DeviceArray<Token> token(1);
  DeviceArray<float> probabilities(Guest::size);
  guest.row.probabilities = probabilities.data();
  Step step = guest.step(stream);
  step.device_tokens = token.data();
  if (GENERATE(true, false)) step.launch_graph = [&] { graph.replay(stream); };
  CHECK(guest.draw(step) == 7);

  const std::vector<float> reused(Guest::size, -5);
  token.write(Tokens{-5});
  probabilities.write(reused);
  graph.replay(stream);
  REQUIRE(cudaStreamSynchronize(stream) == cudaSuccess);
  CHECK(token.read() == Tokens{-5});
  CHECK((probabilities.read() == reused));
}

TEST_CASE("a green context's stream serves, and the context stays current", "[manners]") {
  need_gpu();
  Guest guest;
  const unsigned multiprocessors = GENERATE(4, 16, 32);
  const unsigned flags = multiprocessors == 4 ? CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING : 0;
  CUdevResource whole{};
  CUdevResource part{};
  unsigned groups = 1;
  CUdevResourceDesc description = nullptr;
  CUgreenCtx green = nullptr;
  CUcontext context = nullptr;
  CUstream stream = nullptr;
  DRIVER(cuDeviceGetDevResource, 0, &whole, CU_DEV_RESOURCE_TYPE_SM);
  DRIVER(cuDevSmResourceSplitByCount, &part, &groups, &whole, nullptr, flags, multiprocessors);
  DRIVER(cuDevResourceGenerateDesc, &description, &part, 1);
  DRIVER(cuGreenCtxCreate, &green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM);
  DRIVER(cuCtxFromGreenCtx, &context, green);
  DRIVER(cuGreenCtxStreamCreate, &stream, green, CU_STREAM_NON_BLOCKING, 0);

  DRIVER(cuCtxPushCurrent, context);
  const Token token = guest.draw(guest.step(stream));
  CUcontext current = nullptr;
  DRIVER(cuCtxPopCurrent, &current);
  CHECK(token == 7);
  CHECK(current == context);
}

TEST_CASE("a thread that had no context is left with none", "[manners]") {
  need_gpu();
  Guest guest;
  const auto current_of = driver_function<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent");
  CUcontext current = nullptr;
  Token token = 0;
  std::jthread([&] {
    token = guest.draw(guest.step(guest.stream.get()));
    current_of(&current);
  }).join();
  CHECK(token == 7);
  CHECK(current == nullptr);
}

TEST_CASE("a late row on the per-thread stream is launched by the thread that posts it",
          "[manners]") {
  need_gpu();
  Guest guest;
  guest.row = {
      open(*guest.sampler, {.params = {.dry_multiplier = 1}, .prompt = Tokens(1 << 20, 3)})};
  must(guest.sampler->post(guest.step(cudaStreamPerThread)));
  // Work that follows on this thread's stream comes too late to change the token.
  REQUIRE(cudaMemsetAsync(guest.logits.data(), 0xFF, sizeof(float), cudaStreamPerThread) == 0);
  REQUIRE(cudaStreamSynchronize(cudaStreamPerThread) == cudaSuccess);
  std::vector<Event> events;
  std::jthread([&] { events = receive_rows(*guest.sampler, 1); }).join();
  CHECK(events.at(0).token == 7);
}

}  // namespace
}  // namespace tombola::testing
