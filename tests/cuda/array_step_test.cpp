// Array steps on a GPU.

#include <algorithm>

#include "tests/cuda/gpu_memory.hpp"
#include "tests/runtime/mixed_steps.hpp"
#include "tests/runtime/toy.hpp"

namespace tombola::testing {
namespace {

void compare_mixed_steps(const RowPool& pool, std::int32_t slots, int tokens) {
  actors::LoopOptions options{
      .vocabulary = pool.vocabulary, .max_sequences = slots, .max_device_rows = 6 * slots};
  const auto executor = actors::make_executor({.workers = 14});
  const auto cpu = must(actors::StepLoop::create(executor, options));
  options.cuda_device = 0;
  const auto gpu = must(actors::StepLoop::create(executor, options));
  const DeviceArray<std::byte> logits(pool.bytes);
  GpuMemory memory;
  MixedSteps steps(pool, *cpu, *gpu, logits.data(), memory, slots, pool.vocabulary.size);
  while (steps.tokens < tokens) {
    const std::string difference = steps.run_ahead();
    INFO("V = " << pool.vocabulary.size << ", after " << steps.tokens << " tokens: " << difference);
    REQUIRE(difference.empty());
  }
  CHECK(steps.accepted_drafts > 0);
}

TEST_CASE("a million mixed draws in array steps equal the CPU's", "[million-arrays]") {
  need_gpu();
  compare_mixed_steps(RowPool(128'256, DType::bf16, 0), 256, with_effort(600'000));
  compare_mixed_steps(RowPool(50'257, DType::f32, 2), 256, with_effort(400'000));
}

TEST_CASE("so do those of small batches, which have clusters", "[arrays]") {
  need_gpu();
  compare_mixed_steps(RowPool(9000, DType::f16, 0), 10, with_effort(6000));
  compare_mixed_steps(RowPool(151'665, DType::bf16, 0), 4, with_effort(2000));
  compare_mixed_steps(RowPool(300'000, DType::bf16, 0), 4, with_effort(500));
}

TEST_CASE("heavy rows, which have a launch of their own, draw the CPU's tokens", "[heavy]") {
  need_gpu();
  constexpr std::int32_t size = 40'000;
  constexpr std::int32_t slots = 70;
  const RowPool pool(size, DType::bf16, 0);
  const DeviceArray<std::byte> logits(pool.bytes);
  GpuMemory memory;
  TestMemory host_memory(Memory::host);
  const Runtime runtime = must(Runtime::create({.workers = 1}));
  SamplerOptions options{.vocabulary = pool.vocabulary, .max_sequences = slots};
  Sampler cpu = must(Sampler::create(runtime, options));
  options.cuda_device = 0;
  Sampler gpu = must(Sampler::create(runtime, options));

  // Past `HeavySlots::most`, they are drawn with the others.
  const std::int32_t heavy = GENERATE(1, 8, 9);
  const std::array<Params, 3> kinds{
      {{.typical_p = 0.9}, {.top_n_sigma = 1.5, .presence_penalty = 1}, {.eta_cutoff = 0.001}}};
  ArrayData data;
  std::vector<Request> requests(slots);
  for (std::int32_t slot = 0; slot < slots; ++slot) {
    Params& params = requests[slot].params;
    params = slot < heavy ? kinds.at(slot % kinds.size()) : Params{.top_k = 20};
    params.seed = slot;
    params.ignore_eos = true;
    data.slots.push_back(slot);
    data.index.push_back(slot % pool.view(logits.data()).rows);
  }
  std::vector<Result<Admission>> admissions;
  must(cpu.open_batch(requests, data.slots, admissions, nullptr));
  must(gpu.open_batch(requests, data.slots, admissions, memory.stream));
  const auto step_on_gpu = [&] {
    const ArrayStep step = data.put(pool.view(logits.data()), size, memory);
    must(gpu.step(step));
    return results_of(step, size, memory);
  };
  const auto compare = [&] {
    const ArrayStep step = data.put(pool.view(pool.bytes.data()), size, host_memory);
    must(cpu.step(step));
    CHECK(step_on_gpu() == results_of(step, size, host_memory));
  };

  compare();
  std::ranges::reverse(data.slots);
  compare();
  // The last entry now has a heavy slot. It is skipped, and then absent.
  data.skip.resize(slots);
  data.skip.back() = 1;
  compare();
  data.skip.clear();
  data.slots.back() = -1;
  compare();
  // Of two entries that name it, one draws.
  data.slots.front() = data.slots.back() = 0;
  const ArrayResults results = step_on_gpu();
  CHECK(std::minmax({results.status.front(), results.status.back()}) ==
        std::pair(EntryStatus::ok, EntryStatus::repeated));
}

/// A sampler on each side, with the same sequences in the same slots.
struct Twins {
  Twins() { open({0, 1, 2}); }

  void open(const std::vector<std::int32_t>& slots) {
    for (Sampler* sampler : {&cpu, &gpu}) {
      std::vector<Request> requests;
      requests.reserve(slots.size());
      for (const std::int32_t slot : slots) {
        requests.push_back({.params = {.seed = opened + slot,
                                       .mirostat = slot == 1 ? 2 : 0,
                                       .presence_penalty = 1,
                                       .dry_multiplier = 1,
                                       .ignore_eos = true}});
      }
      std::vector<Result<Admission>> admissions;
      must(sampler->open_batch(requests, slots, admissions, memory.stream));
      (sampler == &cpu ? first_on_cpu : first_on_gpu) = must(admissions.at(0)).sequence;
    }
    opened += slots.size();
  }

  ArrayStep on_gpu(const ArrayData& data) {
    return data.put(pool.view(logits.data()), size, memory);
  }

  ArrayResults step_on_cpu(const ArrayData& data) {
    const ArrayStep step = data.put(pool.view(pool.bytes.data()), size, host_memory);
    must(cpu.step(step));
    return results_of(step, size, host_memory);
  }

  static constexpr std::int32_t size = 9000;
  RowPool pool{size, DType::bf16, 0};
  DeviceArray<std::byte> logits{pool.bytes};
  GpuMemory memory;
  TestMemory host_memory{Memory::host};
  Sampler cpu = make_sampler(pool.vocabulary, 0);
  Sampler gpu =
      must(Sampler::create(must(Runtime::create({.workers = 1})),
                           {.vocabulary = pool.vocabulary, .max_sequences = 8, .cuda_device = 0}));
  std::uint64_t opened = 0;
  SequenceId first_on_cpu{};
  SequenceId first_on_gpu{};
};

const ArrayData plain{.slots = {2, 0, 1}, .on_host = true};
const ArrayData drafted{.slots = {0, 1, 2}, .draft_width = 2, .drafts = {0, 1, 3, 0, 2, -1}};

TEST_CASE("steps, closes and opens are all queued while the stream is held up", "[held]") {
  need_gpu();
  Twins twins;
  std::vector<ArrayStep> steps(8);
  for (std::size_t i = 0; i < steps.size(); ++i) steps[i] = twins.on_gpu(i % 2 ? plain : drafted);
  std::vector<ArrayResults> expected;
  {
    const HeldStream held(twins.memory.cuda_stream());
    for (std::size_t i = 0; i < steps.size(); ++i) {
      must(twins.gpu.step(steps[i]));
      expected.push_back(twins.step_on_cpu(i % 2 ? plain : drafted));
      if (i != 3) continue;
      must(twins.cpu.close(twins.first_on_cpu));
      must(twins.gpu.close(twins.first_on_gpu));
      twins.open({0});
    }
  }
  for (std::size_t i = 0; i < steps.size(); ++i) {
    CHECK(results_of(steps[i], Twins::size, twins.memory) == expected[i]);
  }
}

TEST_CASE("each replay of a recorded array step is a step", "[arrays]") {
  need_gpu();
  Twins twins;
  auto* const stream = twins.memory.cuda_stream();
  ArrayData data = GENERATE(true, false) ? drafted : plain;
  data.on_host = false;
  const ArrayStep step = twins.on_gpu(data);
  const ArrayStep eager = twins.on_gpu(plain);
  const Graph graph(stream, [&] {
    CHECK(twins.gpu.step(eager).message.starts_with("slots: a recorded step"));
    must(twins.gpu.step(step));
  });
  for (int round = 0; round < 30; ++round) {
    for (int replay = 0; replay < 5; ++replay) graph.replay(stream);
    for (int replay = 0; replay < 4; ++replay) twins.step_on_cpu(data);
    CHECK(results_of(step, Twins::size, twins.memory) == twins.step_on_cpu(data));
    must(twins.gpu.step(eager));
    twins.step_on_cpu(plain);
    if (round % 10 != 5) continue;
    CHECK(must(twins.gpu.snapshot(twins.first_on_gpu)) ==
          must(twins.cpu.snapshot(twins.first_on_cpu)));
    must(twins.cpu.close(twins.first_on_cpu));
    must(twins.gpu.close(twins.first_on_gpu));
    twins.open({0});
  }
}

TEST_CASE("an array in the wrong memory is refused by name", "[arrays]") {
  need_gpu();
  Twins twins;
  std::vector<std::int32_t> pageable(3 * Twins::size);
  const auto refuses = [&](const char* words, const std::function<void(ArrayStep&)>& spoil) {
    ArrayStep step = twins.on_gpu({.slots = {0, 1, 2}});
    spoil(step);
    CHECK_THAT(twins.gpu.step(step).message, Catch::Matchers::StartsWith(words));
  };
  refuses("tokens: a host pointer", [&](ArrayStep& step) { step.tokens = pageable.data(); });
  refuses("slots: a device pointer", [](ArrayStep& step) { step.slots.memory = Memory::host; });
  refuses("mask: in host memory it must be pinned", [&](ArrayStep& step) {
    step.mask = pageable.data();
    step.mask_memory = Memory::host;
  });
  const ArrayStep step = twins.on_gpu(plain);
  must(twins.gpu.step(step));
  CHECK(results_of(step, Twins::size, twins.memory) == twins.step_on_cpu(plain));
}

TEST_CASE("a sampler takes the device memory that it says it will", "[memory]") {
  need_gpu();
  const Runtime runtime = must(Runtime::create({.workers = 0}));
  const SamplerOptions options{.vocabulary = {.size = 128'256}, .cuda_device = 0};
  const Sampler loads_the_kernels = must(Sampler::create(runtime, options));
  std::size_t before = 0;
  std::size_t after = 0;
  std::size_t total = 0;
  REQUIRE(cudaMemGetInfo(&before, &total) == cudaSuccess);
  const Sampler sampler = must(Sampler::create(runtime, options));
  REQUIRE(cudaMemGetInfo(&after, &total) == cudaSuccess);
  const std::int64_t said = must(Sampler::device_bytes(options));
  CHECK(std::abs(static_cast<std::int64_t>(before - after) - said) < 8 << 20);
}

}  // namespace
}  // namespace tombola::testing
