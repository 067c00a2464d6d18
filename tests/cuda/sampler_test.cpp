// The public API on a GPU.

#include <poll.h>

#include <filesystem>
#include <fstream>
#include <future>
#include <map>

#include "kernels/stages/half.hpp"
#include "tests/cuda/gpu.hpp"
#include "tests/runtime/effects.hpp"
#include "tests/runtime/toy.hpp"
#include "tests/support/random_cases.hpp"

namespace tombola::testing {

/// In fault.cu. It spoils the process's CUDA context.
void launch_fault(cudaStream_t stream);

namespace {

Sampler device_sampler(std::int32_t size, std::int32_t sequences, std::int32_t workers = 2) {
  return must(Sampler::create(must(Runtime::create({.workers = workers})),
                              {.vocabulary = {.size = size},
                               .max_sequences = sequences,
                               .cuda_device = 0,
                               .max_device_rows = 4 * sequences}));
}

bool same_draw(const Event& a, const Event& b) {
  const auto logprob = [](const Event& event) {
    return event.logprobs ? std::pair(event.logprobs->logprob, event.logprobs->rank)
                          : std::pair(0.F, 0);
  };
  return a.token == b.token && a.finish == b.finish && a.status.code == b.status.code &&
         logprob(a) == logprob(b);
}

/// Decodes random requests on the CPU and the GPU side by side, with rows from one pool. Sequences
/// come and go, and some steps carry drafts.
class SideBySide {
 public:
  static constexpr std::int32_t batch = 200;
  static constexpr std::int32_t longest_draft = 3;

  SideBySide(const std::vector<float>& pool, std::int32_t size, DType dtype)
      : size_(size),
        rows_(static_cast<std::int32_t>(pool.size() / size)),
        dtype_(dtype),
        host_(stored(pool, dtype)),
        device_(host_),
        cpu_(make_sampler({.size = size}, 14, batch)),
        gpu_(device_sampler(size, batch)) {
    for (std::int32_t row = 0; row < rows_; ++row) {
      const auto first = pool.begin() + std::int64_t{row} * size;
      likeliest_.push_back(static_cast<Token>(std::max_element(first, first + size) - first));
    }
    for (std::int32_t i = 0; i < batch; ++i) admit(i);
  }

  /// Returns how many of them differed.
  int draw_at_least(int tokens) {
    int differences = 0;
    std::vector<Event> on_cpu;
    std::vector<Event> on_gpu;
    while (tokens > 0) {
      choose_rows();
      must(gpu_.post({.logits = logits(device_.data(), Memory::device), .rows = gpu_rows_}));
      must(cpu_.sample({.logits = logits(host_.data(), Memory::host), .rows = cpu_rows_}, on_cpu));
      on_gpu = receive_rows(gpu_, batch);
      REQUIRE(on_gpu.size() == on_cpu.size());
      std::map<SequenceId, std::deque<Event>> by_sequence;
      for (Event& event : on_gpu) by_sequence[event.sequence].push_back(std::move(event));
      auto expected = on_cpu.begin();
      for (std::int32_t i = 0; i < batch; ++i) {
        for (const Event& event : by_sequence[gpu_rows_[i].sequence]) {
          differences += same_draw(event, *expected++) ? 0 : 1;
          tokens -= event.token ? 1 : 0;
          if (event.finish != Finish::none) replace(i);
        }
      }
    }
    return differences;
  }

 private:
  static std::vector<std::byte> stored(const std::vector<float>& values, DType dtype) {
    std::vector<std::byte> bytes(values.size() * size_in_bytes(dtype));
    for (std::size_t i = 0; i < values.size(); ++i) {
      kernels::store_logit(&bytes[i * size_in_bytes(dtype)], dtype, 0, values[i]);
    }
    return bytes;
  }

  Logits logits(const void* data, Memory memory) const {
    return {.data = data, .rows = rows_, .dtype = dtype_, .memory = memory};
  }

  void admit(std::int32_t i) {
    // A case over a small vocabulary is quick to make, and its ids are valid in any larger one.
    Case example = random_case(random_.bits(), {.min_vocabulary = 300, .max_vocabulary = 3000});
    example.params.max_tokens = random_.integer(1, 400);
    example.params.min_tokens = 0;
    const Request request{.params = example.params, .prompt = example.prompt};
    cpu_rows_.at(i) = {.sequence = open(cpu_, request)};
    gpu_rows_.at(i) = {.sequence = open(gpu_, request)};
  }

  void replace(std::int32_t i) {
    must(cpu_.close(cpu_rows_.at(i).sequence));
    must(gpu_.close(gpu_rows_.at(i).sequence));
    admit(i);
  }

  void choose_rows() {
    for (std::int32_t i = 0; i < batch; ++i) {
      // Few rows for each sequence, so that it repeats itself and the penalties matter.
      const std::int32_t index = (i + random_.integer(0, 3)) % (rows_ - longest_draft);
      const int drafts = random_.chance(0.1) ? random_.integer(1, longest_draft) : 0;
      for (Row* row : {&cpu_rows_.at(i), &gpu_rows_.at(i)}) {
        row->index = index;
        row->draft = std::span(likeliest_).subspan(index, drafts);
      }
    }
  }

  std::int32_t size_;
  std::int32_t rows_;
  DType dtype_;
  std::vector<std::byte> host_;
  DeviceArray<std::byte> device_;
  Sampler cpu_;
  Sampler gpu_;
  Random random_{1};
  Tokens likeliest_;
  std::array<Row, batch> cpu_rows_;
  std::array<Row, batch> gpu_rows_;
};

TEST_CASE("the GPU draws the CPU's tokens in a million mixed draws", "[million]") {
  need_gpu();
  constexpr std::int32_t size = 128'256;
  Random random(5);
  std::vector<float> pool;
  for (int row = 0; row < 40; ++row) {
    const Shape shape =
        row % 4 == 3 ? static_cast<Shape>(row / 4 % 9) : static_cast<Shape>(row % 2);
    const std::vector<float> logits = random_logits(random, shape, size);
    pool.insert(pool.end(), logits.begin(), logits.end());
  }
  for (const DType dtype : {DType::f32, DType::bf16}) {
    CHECK(SideBySide(pool, size, dtype).draw_at_least(with_effort(500'000)) == 0);
  }
}

TEST_CASE("the GPU draws the CPU's tokens from a real model's logits", "[.real]") {
  need_gpu();
  const char* path = std::getenv("TOMBOLA_REAL_LOGITS");
  const char* size = std::getenv("TOMBOLA_REAL_VOCAB");
  if (path == nullptr || size == nullptr) skip("TOMBOLA_REAL_LOGITS names no file");
  std::vector<float> pool(std::filesystem::file_size(path) / sizeof(float));
  std::ifstream(path, std::ios::binary)
      .read(reinterpret_cast<char*>(pool.data()), std::ssize(pool) * std::ptrdiff_t{sizeof(float)});
  CHECK(SideBySide(pool, std::stoi(size), DType::f32).draw_at_least(with_effort(150'000)) == 0);
}

TEST_CASE("every parameter changes the result of a draw and of a verification on the GPU") {
  need_gpu();
  const DeviceArray<float> logits(effect_logits);
  const DeviceArray<float> probabilities(effect_draft_probabilities);
  Sampler gpu = must(Sampler::create(must(Runtime::create({.workers = 0})),
                                     {.vocabulary = effect_vocabulary, .cuda_device = 0}));
  check_every_effect(gpu, Memory::device, logits.data(), probabilities.data());
}

/// One toy row on the device, and a sequence on each side.
struct OneRow {
  OneRow() : on_gpu(open(gpu, request)), on_cpu(open(cpu, request)) {}

  Step step() const {
    return {.logits = {.data = device.data(),
                       .rows = 1,
                       .memory = Memory::device,
                       .stream = stream.get()},
            .rows = {&row, 1}};
  }

  Token expected() { return draw(cpu, {.sequence = on_cpu}, host).token.value_or(-1); }

  Toy toy;
  Request request{.params = {.seed = 3, .presence_penalty = 2, .dry_multiplier = 1}};
  std::vector<float> host = toy.logits(Tokens{1, 2});
  DeviceArray<float> device{host};
  DeviceStream stream;
  Sampler gpu = device_sampler(toy.size(), 4);
  Sampler cpu = make_sampler(toy.vocabulary(), 0);
  SequenceId on_gpu;
  SequenceId on_cpu;
  Row row{.sequence = on_gpu};
  std::vector<Event> events;
};

TEST_CASE("post returns while the stream is held up, and the descriptor tells of the end") {
  need_gpu();
  OneRow one;
  const DeviceArray<Token> token(1);
  pollfd wanted{.fd = one.gpu.descriptor(), .events = POLLIN};
  for (int round = 0; round < 3; ++round) {
    std::promise<void> gate;
    std::future<void> opened = gate.get_future();
    const auto wait = [](void* future) { static_cast<std::future<void>*>(future)->wait(); };
    REQUIRE(cudaLaunchHostFunc(one.stream.get(), wait, &opened) == cudaSuccess);
    Step step = one.step();
    step.device_tokens = token.data();
    const Status posted = one.gpu.post(step);
    one.gpu.receive(one.events);
    gate.set_value();
    REQUIRE(posted.ok());
    CHECK(one.events.empty());
    while (one.events.empty()) {
      REQUIRE(poll(&wanted, 1, 10'000) == 1);
      one.gpu.receive(one.events);
    }
    CHECK(one.events.at(0).token == one.expected());
    CHECK(one.events.at(0).token == token.read().at(0));
  }
}

TEST_CASE("the row of a sequence that has ended writes token 0") {
  need_gpu();
  OneRow one;
  one.row.sequence = open(one.gpu, {.params = {.allowed_token_ids = Tokens{7}, .max_tokens = 1}});
  const DeviceArray<Token> token(Tokens{-1});
  Step step = one.step();
  step.device_tokens = token.data();
  must(one.gpu.sample(step, one.events));
  REQUIRE(token.read().at(0) == 7);
  must(one.gpu.sample(step, one.events));
  CHECK(one.events.at(0).finish == Finish::error);
  REQUIRE(cudaStreamSynchronize(one.stream.get()) == cudaSuccess);
  CHECK(token.read().at(0) == 0);
}

TEST_CASE("each replay of a recorded draw has fresh numbers, edits and rows") {
  need_gpu();
  OneRow one;
  CHECK(one.gpu.record(1, one.stream.get()).code == Code::invalid_argument);
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  REQUIRE(cudaStreamBeginCapture(one.stream.get(), cudaStreamCaptureModeGlobal) == cudaSuccess);
  must(one.gpu.record(2, one.stream.get()));
  REQUIRE(cudaStreamEndCapture(one.stream.get(), &graph) == cudaSuccess);
  REQUIRE(cudaGraphInstantiate(&executable, graph, 0) == cudaSuccess);

  // The graph was recorded for two rows, and gets one to four.
  std::vector<Row> on_gpu{one.row};
  std::vector<Row> on_cpu{{.sequence = one.on_cpu}};
  for (std::int32_t sample = 1; sample < 4; ++sample) {
    on_gpu.push_back({.sequence = must(one.gpu.fork(one.on_gpu, sample))});
    on_cpu.push_back({.sequence = must(one.cpu.fork(one.on_cpu, sample))});
  }
  Step step = one.step();
  step.launch_graph = [&] { CHECK(cudaGraphLaunch(executable, one.stream.get()) == cudaSuccess); };
  std::vector<Event> expected;
  for (std::size_t round = 0; round < 40; ++round) {
    step.rows = std::span(on_gpu).first(1 + round % 4);
    must(one.gpu.sample(step, one.events));
    must(one.cpu.sample(
        {.logits = logits_of(one.host), .rows = std::span(on_cpu).first(1 + round % 4)}, expected));
    CHECK(std::ranges::equal(one.events, expected, same_draw));
  }

  step.launch_graph = [] {};
  must(one.gpu.sample(step, one.events));
  CHECK(one.events.at(0).status.code == Code::host_error);
  cudaGraphExecDestroy(executable);
  cudaGraphDestroy(graph);
}

TEST_CASE("a row more than 2^31 elements into the batch is found") {
  need_gpu();
  OneRow one;
  constexpr std::int64_t stride = (std::int64_t{1} << 30) + 1;
  std::vector<std::uint16_t> halves(one.host.size());
  for (Token token = 0; token < one.toy.size(); ++token) {
    kernels::store_logit(halves.data(), DType::bf16, token, one.host[token]);
  }
  DeviceArray<std::uint16_t> batch(2 * stride + halves.size());
  batch.write(halves, 2 * stride);
  Step step = one.step();
  step.logits = {.data = batch.data(),
                 .rows = 3,
                 .row_stride = stride,
                 .dtype = DType::bf16,
                 .memory = Memory::device};
  one.row.index = 2;
  for (int round = 0; round < 5; ++round) {
    must(one.gpu.sample(step, one.events));
    CHECK(one.events.at(0).token == one.expected());
  }
}

TEST_CASE("memory in the wrong place is refused by name, and the sequence goes on") {
  need_gpu();
  OneRow one;
  const auto refuses = [&](const Step& step, const std::string& words) {
    const Status status = one.gpu.sample(step, one.events);
    INFO(status.message);
    CHECK(status.code == Code::invalid_argument);
    CHECK(status.message.find(words) != std::string::npos);
  };
  Step step = one.step();
  step.logits.data = one.host.data();
  refuses(step, "logits: a host pointer");
  const DeviceArray<float> large(1 << 20);
  step.logits.data = large.data() + (1 << 20) - 10;
  refuses(step, "logits: the row runs past");
  step = one.step();
  Token token = 0;
  step.device_tokens = &token;
  refuses(step, "device_tokens: a host pointer");
  one.row.mask = reinterpret_cast<const std::int32_t*>(large.data());
  refuses(one.step(), "mask: a device pointer");
  one.row.mask = nullptr;

  must(one.gpu.sample(one.step(), one.events));
  CHECK(one.events.at(0).token == one.expected());
  const auto elsewhere = Sampler::create(must(Runtime::create({.workers = 0})),
                                         {.vocabulary = {.size = 4}, .cuda_device = 99});
  CHECK(elsewhere.status().message.starts_with("cuda_device"));
}

TEST_CASE("a CUDA error fails the rows that it touches, and host logits still work", "[.fault]") {
  need_gpu();
  OneRow one;
  const SequenceId other = open(one.gpu, one.request);
  launch_fault(one.stream.get());
  must(one.gpu.sample(one.step(), one.events));
  CHECK(one.events.at(0).status.code == Code::device_error);
  CHECK(draw(one.gpu, {.sequence = other}, one.host).token == one.expected());
}

TEST_CASE("with no GPU, asking for one is an error", "[.hidden-gpu]") {
  const auto sampler = Sampler::create(must(Runtime::create({.workers = 0})),
                                       {.vocabulary = {.size = 4}, .cuda_device = 0});
  CHECK(sampler.status().code == Code::device_error);
}

}  // namespace
}  // namespace tombola::testing
