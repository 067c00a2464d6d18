// Logits on a GPU. One CUDA graph holds the forward pass and the draw, and the tokens go from the
// draw to the next pass in device memory. The host hears of them later, and never copies a row.

#include <cuda_runtime.h>

#include <chrono>
#include <iostream>
#include <map>
#include <tombola/sampler.hpp>
#include <vector>

#include "must.hpp"

using namespace tombola;

constexpr int vocabulary_size = 32000;
constexpr int batch = 4;
constexpr int steps = 8;

void must(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

// Counts upwards: the nearer a token is to the successor of the last one, the likelier it is.
__global__ void forward(const Token* last_tokens, float* logits) {
  const int next = (last_tokens[blockIdx.x] + 1) % vocabulary_size;
  for (int token = threadIdx.x; token < vocabulary_size; token += blockDim.x) {
    logits[blockIdx.x * vocabulary_size + token] = -static_cast<float>(abs(token - next));
  }
}

void run() {
  const Runtime runtime = must(Runtime::create());
  Sampler sampler = must(Sampler::create(
      runtime,
      {.vocabulary = {.size = vocabulary_size}, .max_sequences = batch, .cuda_device = 0}));

  std::vector<Row> rows;
  std::vector<Token> first_tokens;
  for (int row = 0; row < batch; ++row) {
    const Params params{.seed = 7, .temperature = 0.5 * row, .repetition_penalty = 1.2};
    first_tokens.push_back(100 * row);
    rows.push_back({must(sampler.open({params, {first_tokens.back()}})).sequence, row});
  }

  cudaStream_t stream = nullptr;
  float* logits = nullptr;
  Token* tokens = nullptr;
  must(cudaStreamCreate(&stream));
  must(cudaMalloc(&logits, sizeof(float) * batch * vocabulary_size));
  must(cudaMalloc(&tokens, sizeof(Token) * batch));
  must(cudaMemcpyAsync(tokens, first_tokens.data(), sizeof(Token) * batch, cudaMemcpyHostToDevice,
                       stream));

  // The graph draws, then runs the pass that consumes the tokens. So the host has all of that pass
  // in which to commit them and plan the next draw.
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  must(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  must(sampler.record(batch, stream));
  forward<<<batch, 256, 0, stream>>>(tokens, logits);
  must(cudaGetLastError());
  must(cudaStreamEndCapture(stream, &graph));
  must(cudaGraphInstantiate(&replay, graph, 0));

  forward<<<batch, 256, 0, stream>>>(tokens, logits);
  must(cudaGetLastError());

  cudaError_t launched = cudaSuccess;
  const Step step{
      .logits = {.data = logits, .rows = batch, .memory = Memory::device, .stream = stream},
      .rows = rows,
      .device_tokens = tokens,
      .launch_graph = [&] { launched = cudaGraphLaunch(replay, stream); }};
  std::map<SequenceId, std::vector<Token>> outputs;
  std::vector<Event> events;
  for (int i = 0; i < steps; ++i) {
    must(sampler.post(step));  // Returns without waiting for the device.
    must(launched);
    for (std::size_t heard = 0; heard < rows.size(); heard += events.size()) {
      sampler.receive(events, std::chrono::seconds(1));
      for (const Event& event : events) {
        must(event.status);
        outputs[event.sequence].push_back(event.token.value());
      }
    }
  }

  for (const Row& row : rows) {
    std::cout << (row.index == 0 ? "greedy:" : "sampled:");
    for (const Token token : outputs[row.sequence]) std::cout << ' ' << token;
    std::cout << '\n';
  }
  must(cudaStreamSynchronize(stream));
  must(cudaGraphExecDestroy(replay));
  must(cudaGraphDestroy(graph));
  must(cudaFree(tokens));
  must(cudaFree(logits));
  must(cudaStreamDestroy(stream));
}

int main() {
  int devices = 0;
  if (cudaGetDeviceCount(&devices) != cudaSuccess || devices == 0) {
    std::cout << "This example needs an NVIDIA GPU, and there is none.\n";
    return 77;
  }
  return exit_status_of(run);
}
