// What a draw may do with memory.

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <new>

#include "tests/kernels/drawn.hpp"
#include "tests/support/catch.hpp"

namespace {

thread_local std::size_t allocations = 0;

void* allocate(std::size_t bytes, std::size_t alignment) {
  ++allocations;
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment, bytes) != 0) throw std::bad_alloc();
  return memory;
}

}  // namespace

void* operator new(std::size_t bytes) { return allocate(bytes, alignof(std::max_align_t)); }
void* operator new(std::size_t bytes, std::align_val_t alignment) {
  return allocate(bytes, static_cast<std::size_t>(alignment));
}
void* operator new(std::size_t bytes, const std::nothrow_t&) noexcept {
  ++allocations;
  return std::malloc(bytes);
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t, std::align_val_t) noexcept { std::free(memory); }

namespace tombola::testing {
namespace {

/// A read-only copy that ends where an unreadable page begins.
class Fenced {
 public:
  explicit Fenced(std::span<const std::byte> bytes) {
    const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    const std::size_t readable = (bytes.size() / page + 1) * page;
    size_ = readable + page;
    mapping_ = mmap(nullptr, size_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(mprotect(mapping_, readable, PROT_READ | PROT_WRITE) == 0);
    data_ = static_cast<std::byte*>(mapping_) + readable - bytes.size();
    std::ranges::copy(bytes, data_);
    REQUIRE(mprotect(mapping_, readable, PROT_READ) == 0);
  }
  Fenced(const Fenced&) = delete;
  Fenced& operator=(const Fenced&) = delete;
  ~Fenced() { munmap(mapping_, size_); }

  template <class T>
  const T* as() const {
    return reinterpret_cast<const T*>(data_);
  }

 private:
  void* mapping_ = nullptr;
  std::size_t size_ = 0;
  std::byte* data_ = nullptr;
};

}  // namespace

TEST_CASE("after its first row, a backend allocates nothing") {
  constexpr std::int32_t size = 6000;
  std::array<TokenLogprob, 128> top{};
  for (const kernels::Isa isa : kernels::supported_isas()) {
    kernels::CpuBackend backend(isa);
    const Prepared first(plain_case(std::vector<float>(size), {.temperature = 0}));
    const std::size_t at_first = allocations;
    backend.draw(first.row, first.input, top.data());
    REQUIRE(allocations > at_first);

    for (std::uint64_t seed = 0; seed < 200; ++seed) {
      const Case example = random_case(seed, {.min_vocabulary = 200, .max_vocabulary = size});
      const Prepared prepared(example);
      const std::size_t before = allocations;
      backend.draw(prepared.row, prepared.input, top.data());
      const std::size_t made = allocations - before;
      INFO(seed << ": " << describe(example));
      REQUIRE(made == 0);
    }
  }
}

TEST_CASE("a draw writes none of its inputs and reads nothing past them") {
  for (const kernels::Isa isa : kernels::supported_isas()) {
    kernels::CpuBackend backend(isa);
    for (std::uint64_t seed = 0; seed < 400; ++seed) {
      const Case example = random_case(seed, {.max_vocabulary = 3000});
      Prepared prepared(example);
      const std::uint64_t expected = draw(backend, prepared).digest();
      const Fenced logits(prepared.bytes);
      const Fenced mask(std::as_bytes(std::span(example.mask)));
      const Fenced draft(std::as_bytes(std::span(example.draft)));
      prepared.row.logits = logits.as<std::byte>();
      if (!example.mask.empty()) prepared.row.mask = mask.as<std::int32_t>();
      if (!example.draft.empty()) prepared.input.draft = {draft.as<float>()};
      REQUIRE(draw(backend, prepared).digest() == expected);
    }
  }
}

}  // namespace tombola::testing
