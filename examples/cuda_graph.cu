// Logits on a GPU. One CUDA graph holds the model and the sampler, so each replay is a whole step.
// The tokens go from one step to the next in device memory, and the host reads them only at the
// end.

#include <cuda_runtime.h>

#include <iostream>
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
__global__ void model(const Token* last_tokens, float* logits) {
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
  cudaStream_t stream = nullptr;
  must(cudaStreamCreate(&stream));

  std::vector<Request> requests;
  std::vector<std::int32_t> slots;
  std::vector<Token> first_tokens;
  for (int row = 0; row < batch; ++row) {
    const Params params{.seed = 7, .temperature = 0.5 * row, .repetition_penalty = 1.2};
    first_tokens.push_back(100 * row);
    requests.push_back({params, {first_tokens.back()}});
    slots.push_back(row);
  }
  std::vector<Result<Admission>> admissions;
  must(sampler.open_batch(requests, slots, admissions, stream));
  for (const Result<Admission>& admission : admissions) must(admission.status());

  constexpr std::size_t bytes = sizeof(Token) * batch;
  float* logits = nullptr;
  std::int32_t* device_slots = nullptr;
  Token* tokens = nullptr;
  Token* outputs = nullptr;
  must(cudaMalloc(&logits, sizeof(float) * batch * vocabulary_size));
  must(cudaMalloc(&device_slots, bytes));
  must(cudaMalloc(&tokens, bytes));
  must(cudaMallocHost(&outputs, bytes * steps));
  must(cudaMemcpyAsync(device_slots, slots.data(), bytes, cudaMemcpyDefault, stream));
  must(cudaMemcpyAsync(tokens, first_tokens.data(), bytes, cudaMemcpyDefault, stream));

  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  must(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  model<<<batch, 256, 0, stream>>>(tokens, logits);
  must(cudaGetLastError());
  must(sampler.step(
      {.logits = {.data = logits, .rows = batch, .memory = Memory::device, .stream = stream},
       .size = batch,
       .slots = {device_slots, IntType::i32, Memory::device},
       .tokens = tokens}));
  must(cudaStreamEndCapture(stream, &graph));
  must(cudaGraphInstantiate(&replay, graph, 0));

  for (int step = 0; step < steps; ++step) {
    must(cudaGraphLaunch(replay, stream));
    must(cudaMemcpyAsync(outputs + step * batch, tokens, bytes, cudaMemcpyDefault, stream));
  }
  must(cudaStreamSynchronize(stream));

  for (int row = 0; row < batch; ++row) {
    std::cout << (row == 0 ? "greedy:" : "sampled:");
    for (int step = 0; step < steps; ++step) std::cout << ' ' << outputs[step * batch + row];
    std::cout << '\n';
  }
  must(cudaGraphExecDestroy(replay));
  must(cudaGraphDestroy(graph));
  must(cudaFreeHost(outputs));
  must(cudaFree(tokens));
  must(cudaFree(device_slots));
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
