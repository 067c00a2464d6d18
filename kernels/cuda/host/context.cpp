#include "kernels/cuda/host/context.hpp"

#include <array>

namespace tombola::kernels::cuda {
namespace {

/// Null if the driver is too old to have it.
template <class Function>
Function* look_up(const char* name, [[maybe_unused]] unsigned version = 12000) {
  void* found = nullptr;
#if CUDART_VERSION >= 12050
  const cudaError_t error = cudaGetDriverEntryPointByVersion(name, &found, version, 0);
#else
  const cudaError_t error = cudaGetDriverEntryPoint(name, &found, 0);
#endif
  if (error != cudaSuccess) cudaGetLastError();
  return reinterpret_cast<Function*>(found);
}

struct Driver {
  template <class... Arguments>
  using Call = CUresult(Arguments...);

  Call<CUdevice*, int>* device = look_up<Call<CUdevice*, int>>("cuDeviceGet");
  Call<CUcontext*, CUdevice>* retain =
      look_up<Call<CUcontext*, CUdevice>>("cuDevicePrimaryCtxRetain");
  Call<CUdevice>* release = look_up<Call<CUdevice>>("cuDevicePrimaryCtxRelease");
  Call<CUcontext*>* current = look_up<Call<CUcontext*>>("cuCtxGetCurrent");
  Call<CUcontext>* push = look_up<Call<CUcontext>>("cuCtxPushCurrent");
  Call<CUcontext*>* pop = look_up<Call<CUcontext*>>("cuCtxPopCurrent");
  using Attributes = Call<unsigned, CUpointer_attribute*, void**, CUdeviceptr>;
  Attributes* attributes = look_up<Attributes>("cuPointerGetAttributes");
  Call<CUdeviceptr*, std::size_t*, CUdeviceptr>* range =
      look_up<Call<CUdeviceptr*, std::size_t*, CUdeviceptr>>("cuMemGetAddressRange");
  Call<CUstream, void**>* green = look_up<Call<CUstream, void**>>("cuStreamGetGreenCtx", 12040);
};

const Driver& driver() {
  static const Driver functions;
  return functions;
}

Status driver_failure(CUresult result, const char* doing) {
  // The two APIs number their errors alike.
  return status_of(static_cast<cudaError_t>(result), doing);
}

}  // namespace

Status PrimaryContext::retain(int device) {
  if (driver().retain == nullptr) return driver_failure(CUDA_ERROR_NOT_FOUND, "loading the driver");
  CUresult result = driver().device(&device_, device);
  if (result == CUDA_SUCCESS) result = driver().retain(&context_, device_);
  return driver_failure(result, "selecting cuda_device");
}

PrimaryContext::~PrimaryContext() {
  if (context_ != nullptr) driver().release(device_);
}

ContextScope::ContextScope(const PrimaryContext& context) {
  CUcontext current = nullptr;
  driver().current(&current);
  pushed_ = current != context.get() && driver().push(context.get()) == CUDA_SUCCESS;
  cudaThreadExchangeStreamCaptureMode(&mode_);
}

ContextScope::~ContextScope() {
  cudaThreadExchangeStreamCaptureMode(&mode_);
  CUcontext ours = nullptr;
  if (pushed_) driver().pop(&ours);
}

bool is_green(cudaStream_t stream) {
  void* green = nullptr;
  return driver().green != nullptr && driver().green(stream, &green) == CUDA_SUCCESS &&
         green != nullptr;
}

Result<PointerFacts> facts_of(const void* pointer) {
  using Place = PointerFacts::Place;
  std::array names{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                   CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  PointerFacts facts;
  unsigned type = 0;
  unsigned managed = 0;
  std::array<void*, names.size()> values{&type, &managed, &facts.device};
  const auto address = reinterpret_cast<CUdeviceptr>(pointer);
  const CUresult result = driver().attributes(names.size(), names.data(), values.data(), address);
  if (result != CUDA_SUCCESS) return driver_failure(result, "checking a pointer");
  if (type == CU_MEMORYTYPE_HOST) facts.place = Place::pinned;
  if (type == CU_MEMORYTYPE_DEVICE) facts.place = Place::device;
  if (managed != 0) facts.place = Place::managed;
  CUdeviceptr base = 0;
  if (facts.place >= Place::device && driver().range(&base, &facts.bytes, address) == 0) {
    facts.base = base;
  }
  return facts;
}

}  // namespace tombola::kernels::cuda
