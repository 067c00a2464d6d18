#include "cli/replay/buffer.hpp"

#include <cstring>
#include <stdexcept>
#include <string>

#if TOMBOLA_CUDA
#include <cuda_runtime_api.h>
#endif

namespace tombola::cli {
namespace {

#if TOMBOLA_CUDA

void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(error));
}

void* allocate_on_device(std::size_t size) {
  void* data = nullptr;
  check(cudaMalloc(&data, size));
  if (const cudaError_t error = cudaMemset(data, 0, size); error != cudaSuccess) {
    cudaFree(data);
    check(error);
  }
  return data;
}

void free_on_device(void* data) { cudaFree(data); }

void copy_with_device(void* to, const void* from, std::size_t size) {
  check(cudaMemcpy(to, from, size, cudaMemcpyDefault));
  check(cudaStreamSynchronize(nullptr));
}

#else

void* allocate_on_device(std::size_t /*size*/) {
  throw std::runtime_error("this build has no CUDA back end");
}

// Never reached, since nothing can be allocated.
void free_on_device(void* /*data*/) {}
void copy_with_device(void* /*to*/, const void* /*from*/, std::size_t /*size*/) {}

#endif

}  // namespace

Buffer::Buffer(Memory memory, std::size_t size)
    : data_(memory == Memory::host ? new std::byte[size]()
                                   : static_cast<std::byte*>(allocate_on_device(size)),
            Free{memory}) {}

void Buffer::Free::operator()(std::byte* data) const {
  if (memory == Memory::host) {
    delete[] data;
  } else {
    free_on_device(data);
  }
}

void Buffer::write(std::size_t offset, std::span<const std::byte> bytes) {
  copy(data() + offset, bytes.data(), bytes.size());
}

void Buffer::read(std::size_t offset, std::span<std::byte> bytes) const {
  copy(bytes.data(), data() + offset, bytes.size());
}

void Buffer::copy(void* to, const void* from, std::size_t size) const {
  if (data_.get_deleter().memory == Memory::host) {
    std::memcpy(to, from, size);
  } else {
    copy_with_device(to, from, size);
  }
}

}  // namespace tombola::cli
