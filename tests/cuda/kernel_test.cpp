// The CUDA kernel against the CPU's, to the bit, on random rows and requests.

#include <algorithm>
#include <array>
#include <atomic>
#include <deque>
#include <sstream>
#include <thread>

#include "kernels/cuda/edit_slot.hpp"
#include "kernels/cuda/host/device_backend.hpp"
#include "kernels/stages/half.hpp"
#include "tests/cuda/expected.hpp"
#include "tests/cuda/gpu.hpp"
#include "tests/cuda/slots.hpp"
#include "tombola/limits.hpp"

namespace tombola::testing {
namespace {

using kernels::DeviceBackend;
using kernels::DeviceRow;
using kernels::DrawResult;

/// Steers a random case towards one path of the kernel.
using Adjustment = Case (*)(Case);

Case with_common_stages_only(Case example) {
  Params& params = example.params;
  params.dynatemp_range = params.top_n_sigma = params.top_a = params.xtc_probability = 0;
  params.epsilon_cutoff = params.eta_cutoff = params.top_h = 0;
  params.return_entropy = false;
  params.typical_p = 1;
  params.mirostat = 0;
  params.adaptive_target = -1;
  params.top_k %= params.top_k % 3 == 0 ? 5000 : 100;
  params.min_keep %= 8;
  if (example.task != kernels::Task::score) params.logprobs.reset();
  example.draft.clear();
  return example;
}

/// The fast path takes most of these only as a row's first cut, which random cases seldom have.
Case with_one_rarer_option(Case example) {
  example = with_common_stages_only(std::move(example));
  Params& params = example.params;
  if (example.task != kernels::Task::score) example.task = kernels::Task::draw;
  Random random(*params.seed);
  if (random.chance(0.7)) params.top_k = params.min_keep = 0;
  switch (random.integer(0, 4)) {
    case 0: params.top_n_sigma = random.real(0.5, 4); break;
    case 1:
      params.typical_p = random.real(0.2, 0.99);
      params.top_p = 1;
      break;
    case 2:
      params.xtc_probability = 1;
      params.xtc_threshold = random.one_of({1e-4, 0.01, 0.1});
      break;
    case 3: params.return_entropy = true; break;
    default:
      params.logprobs = random.one_of({0, 1, 20, 128});
      params.logprobs_mode = LogprobsMode::raw;
  }
  return example;
}

/// Penalises about as many different tokens as a row's list of edits holds: fewer, all or more.
Case with_many_edits(Case example) {
  example = with_common_stages_only(std::move(example));
  Params& params = example.params;
  Random random(*params.seed);
  const std::int32_t size = example.vocabulary.size;
  const std::int32_t capacity = kernels::cuda::listed_edits_capacity(size);
  const std::int32_t count = random.one_of({capacity / 2, capacity, capacity + 1, 2 * capacity});
  for (std::int64_t i = 0; i < count; ++i) {
    example.output.push_back(static_cast<Token>(i * size / count));
  }
  params.repetition_penalty = random.one_of({1.05, 2.5, 0.8});
  params.repeat_last_n = count;
  params.top_k = 0;
  return example;
}

/// The products of such logits and scales overflow a float, unless the scan takes care.
Case with_huge_logits_and_scale(Case example) {
  example = with_common_stages_only(std::move(example));
  Random random(*example.params.seed);
  const float factor = random.one_of({1.F, 0x1p56F, 0x1p62F, 0x1p120F});
  for (float& logit : example.logits) logit *= example.dtype != DType::f16 ? factor : 1;
  example.params.temperature = random.one_of({1e-30, 1e-6, 0.01, 0.02, 1.});
  example.params.top_k = 0;
  example.params.min_p = 0;
  return example;
}

std::vector<std::unique_ptr<Expected>> expect(std::uint64_t first_seed, int count,
                                              const CaseOptions& options,
                                              Adjustment adjust = nullptr) {
  std::vector<std::unique_ptr<Expected>> cases(count);
  std::atomic<int> next = 0;
  std::vector<std::jthread> threads(std::thread::hardware_concurrency());
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      kernels::CpuBackend cpu;
      for (int i = next++; i < count; i = next++) {
        Case example = random_case(first_seed + i, options);
        if (adjust != nullptr) example = adjust(std::move(example));
        cases[i] = std::make_unique<Expected>(first_seed + i, std::move(example), cpu);
      }
    });
  }
  threads.clear();
  return cases;
}

/// Each array has an allocation of its own, so that compute-sanitizer sees any overrun.
struct OnDevice {
  explicit OnDevice(const Expected& expected)
      : logits(expected.prepared.bytes),
        mask(expected.example.mask),
        draft(expected.example.draft),
        probabilities(expected.probabilities.size()),
        outputs(expected.unwritten_outputs),
        numbers(outputs.logprob_and_entropy),
        survivors(outputs.mask) {}

  DeviceRow row(const Expected& expected, DeviceRow row, int draw, Memory mask_memory) {
    row.input = expected.input(draw);
    row.logits = logits.data() + expected.misalignment;
    row.mask = mask_memory == Memory::device ? mask.data() : expected.prepared.row.mask;
    row.input.draft = {draft.data()};
    row.input.probabilities = probabilities.data();
    row.input.outputs = outputs.outputs(numbers.data(), survivors.data());
    return row;
  }

  const OutputArrays& read_outputs() {
    outputs.logprob_and_entropy = numbers.read();
    outputs.mask = survivors.read();
    return outputs;
  }

  DeviceArray<std::byte> logits;
  DeviceArray<std::int32_t> mask;
  DeviceArray<float> draft;
  DeviceArray<float> probabilities;
  OutputArrays outputs;
  DeviceArray<float> numbers;
  DeviceArray<std::int32_t> survivors;
};

std::string text_of(const DrawResult& result, const TokenLogprob* top) {
  std::ostringstream text;
  text << name(result.code);
  if (result.code != Code::ok) return text.str();
  text << std::hexfloat << " token=" << result.token << " accepted=" << result.accepted
       << " mu=" << result.steering.mirostat_mu << " mean=" << result.steering.adaptive_mean
       << " logprob=" << result.logprob << " rank=" << result.rank << " entropy=" << result.entropy;
  for (int i = 0; i < result.top_count; ++i) text << ' ' << top[i].token << ':' << top[i].logprob;
  return text.str();
}

std::unique_ptr<DeviceBackend> make_backend(std::int32_t size, int rows, int max_cluster = 16) {
  auto backend = DeviceBackend::create({.vocabulary_size = size,
                                        .slots = rows,
                                        .max_rows = rows,
                                        .max_tokens = 1 << 22,
                                        .max_cluster = max_cluster});
  INFO(backend.status().message);
  REQUIRE(backend.ok());
  return std::move(*backend);
}

DeviceBackend::Ticket run(DeviceBackend& backend, const kernels::DeviceStep& step) {
  const auto ticket = backend.launch(step);
  REQUIRE(ticket.status().message.empty());
  REQUIRE(backend.wait(*ticket).message.empty());
  return *ticket;
}

void compare(DeviceBackend& backend, DType dtype,
             std::span<const std::unique_ptr<Expected>> cases) {
  std::deque<OnDevice> arrays;
  for (const auto& expected : cases) arrays.emplace_back(*expected);
  const DeviceArray<Token> tokens(cases.size());
  kernels::SlotUpdates updates;
  std::vector<DeviceRow> rows(cases.size());
  for (int i = 0; i < std::ssize(cases); ++i) rows[i] = load_case(cases[i]->prepared, i, updates);
  REQUIRE(backend.update(updates, {}).message.empty());
  for (int draw = 0; draw < draws_per_case; ++draw) {
    const Memory mask_memory = draw == 1 ? Memory::device : Memory::host;
    for (int i = 0; i < std::ssize(cases); ++i) {
      rows[i] = arrays[i].row(*cases[i], rows[i], draw, mask_memory);
      rows[i].tokens_out = tokens.data() + i;
    }
    const auto ticket = run(backend, {.rows = rows, .dtype = dtype, .mask_memory = mask_memory});
    const std::vector<Token> written = tokens.read();
    for (int i = 0; i < std::ssize(cases); ++i) {
      const Answer& answer = cases[i]->answers.at(draw);
      INFO(describe(cases[i]->example) << " draw=" << draw << " rows=" << cases.size());
      CHECK(text_of(backend.result(ticket, i), backend.top_logprobs(ticket, i)) ==
            text_of(answer.result, answer.top.data()));
      CHECK(written[i] == (answer.result.code == Code::ok ? answer.result.token : 0));
      if (draw == draws_per_case - 1 && answer.result.code == Code::ok) {
        CHECK((arrays[i].probabilities.read() == cases[i]->probabilities));
        CHECK((arrays[i].read_outputs() == cases[i]->outputs));
      }
    }
    backend.release(ticket);
  }
}

void compare_any_rows(std::int32_t size) {
  const int rows = with_effort(size > 200'000 ? 24 : 280);
  const auto with_clusters = make_backend(size, rows);
  const auto without = make_backend(size, rows, 1);
  std::uint64_t seed = 1000ULL * size;
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
    const auto cases =
        expect(seed, rows, {.min_vocabulary = size, .max_vocabulary = size, .dtype = dtype});
    seed += rows;
    compare(*without, dtype, cases);
    // The cluster's size follows the batch's.
    std::span rest(cases);
    for (const std::size_t batch : {1, 3, 9, 20, 45, 80, 122}) {
      const std::size_t taken = std::min(batch, rest.size());
      if (taken > 0) compare(*with_clusters, dtype, rest.first(taken));
      rest = rest.subspan(taken);
    }
  }
}

void compare_adjusted_rows(std::int32_t size, int full_rows, Adjustment adjust) {
  const int rows = with_effort(full_rows);
  const auto backend = make_backend(size, rows);
  std::uint64_t seed = 1001ULL * size;
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
    const auto cases = expect(
        seed, rows, {.min_vocabulary = size, .max_vocabulary = size, .dtype = dtype}, adjust);
    seed += rows;
    compare(*backend, dtype, cases);
    if (rows > 12) compare(*backend, dtype, std::span(cases).first(12));
  }
}

TEST_CASE("the GPU's results equal the CPU's, with clusters of any size and with none", "[rows]") {
  need_gpu();
  for (const std::int32_t size :
       {1, 7, 100, 257, 3000, 9000, 32'000, 50'257, 128'256, 262'144, limits::max_vocabulary}) {
    DYNAMIC_SECTION(size) { compare_any_rows(size); }
  }
}

TEST_CASE("so do those of rows with only common stages, which the fast path draws", "[rows]") {
  need_gpu();
  for (const std::int32_t size : {8, 1000, 9000, 32'000, 128'256, 151'936}) {
    DYNAMIC_SECTION(size) { compare_adjusted_rows(size, 300, with_common_stages_only); }
  }
}

TEST_CASE("so do those of rows with one rarer option that the fast path serves", "[rows]") {
  need_gpu();
  for (const std::int32_t size : {8, 9000, 151'665}) {
    DYNAMIC_SECTION(size) { compare_adjusted_rows(size, 300, with_one_rarer_option); }
  }
}

TEST_CASE("so do those of rows whose edits fill their list, or overflow it", "[rows]") {
  need_gpu();
  for (const std::int32_t size : {9000, 20'000, 151'936}) {
    DYNAMIC_SECTION(size) { compare_adjusted_rows(size, 100, with_many_edits); }
  }
}

TEST_CASE("so do those of rows with huge logits and tiny temperatures", "[rows]") {
  need_gpu();
  for (const std::int32_t size : {300, 9000}) {
    DYNAMIC_SECTION(size) { compare_adjusted_rows(size, 100, with_huge_logits_and_scale); }
  }
}

TEST_CASE("edits written in place on the GPU equal the CPU's") {
  need_gpu();
  constexpr std::int32_t size = 5003;
  const auto backend = make_backend(size, 1);
  kernels::CpuBackend cpu;
  for (const auto& expected :
       expect(1, with_effort(200),
              {.min_vocabulary = size, .max_vocabulary = size, .extremes = false})) {
    if (expected->example.task == kernels::Task::score) continue;
    INFO(describe(expected->example));
    OnDevice arrays(*expected);
    kernels::SlotUpdates updates;
    const DeviceRow row =
        arrays.row(*expected, load_case(expected->prepared, 0, updates), 0, Memory::host);
    REQUIRE(backend->update(updates, {}).message.empty());
    backend->release(run(
        *backend, {.rows = {&row, 1}, .dtype = expected->example.dtype, .edit_in_place = true}));
    cpu.edit_in_place(expected->prepared.row);
    const std::vector<std::byte> edited = arrays.logits.read();
    int differences = 0;
    for (Token token = 0; token < size; ++token) {
      const auto logit = [&](const std::vector<std::byte>& bytes) {
        return kernels::load_logit(&bytes[expected->misalignment], expected->example.dtype, token);
      };
      differences += logit(edited) != logit(expected->prepared.bytes) ? 1 : 0;
    }
    CHECK(differences == 0);
  }
}

}  // namespace
}  // namespace tombola::testing
