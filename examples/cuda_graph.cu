// Logits on a GPU. A CUDA graph holds the model's head and the draw. The tokens go from the draw to
// the next pass in device memory, so that pass is queued before the host has heard of them.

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
__global__ void body(const Token* last_tokens, int* hidden) {
  hidden[threadIdx.x] = (last_tokens[threadIdx.x] + 1) % vocabulary_size;
}

__global__ void head(const int* hidden, float* logits) {
  const int next = hidden[blockIdx.x];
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
  int* hidden = nullptr;
  float* logits = nullptr;
  Token* tokens = nullptr;
  must(cudaStreamCreate(&stream));
  must(cudaMalloc(&hidden, sizeof(int) * batch));
  must(cudaMalloc(&logits, sizeof(float) * batch * vocabulary_size));
  must(cudaMalloc(&tokens, sizeof(Token) * batch));
  must(cudaMemcpyAsync(tokens, first_tokens.data(), sizeof(Token) * batch, cudaMemcpyHostToDevice,
                       stream));

  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  must(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  head<<<batch, 256, 0, stream>>>(hidden, logits);
  must(cudaGetLastError());
  must(sampler.record(batch, stream));
  must(cudaStreamEndCapture(stream, &graph));
  must(cudaGraphInstantiate(&replay, graph, 0));

  body<<<1, batch, 0, stream>>>(tokens, hidden);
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
    body<<<1, batch, 0, stream>>>(tokens, hidden);
    must(cudaGetLastError());

    // While the device runs that, the tokens are committed and the next draw is planned.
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
  must(cudaFree(hidden));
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
