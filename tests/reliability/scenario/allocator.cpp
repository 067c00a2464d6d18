#include "tests/reliability/scenario/allocator.hpp"

#include <atomic>
#include <cstdlib>
#include <new>

#include "tests/reliability/scenario/random.hpp"
#include "tests/reliability/scenario/verdict.hpp"

namespace tombola::testing {
namespace {

// An order between threads here would hide the library's races from ThreadSanitizer.
constexpr std::memory_order relaxed = std::memory_order_relaxed;

std::atomic<std::int32_t> odds = 0;
std::atomic<std::int32_t> spared_per_thread = 0;
std::atomic<std::int32_t> truces = 0;
std::atomic<std::uint64_t> ticket = 0;
std::atomic<std::int64_t> failed = 0;
std::atomic<std::int64_t> live = 0;
thread_local std::int64_t made_by_thread = 0;
thread_local Running::Whose running = Running::library;

void* allocate(std::size_t size) {
  const bool can_fail = running == Running::library && truces.load(relaxed) == 0 &&
                        made_by_thread++ >= spared_per_thread.load(relaxed);
  const std::int32_t one_in = can_fail ? odds.load(relaxed) : 0;
  if (one_in > 0 && mix(0, ticket.fetch_add(1, relaxed)) % one_in == 0) {
    failed.fetch_add(1, relaxed);
    note(Seen::failed_allocation);
    return nullptr;
  }
  live.fetch_add(1, relaxed);
  return std::malloc(size);
}

void deallocate(void* memory) {
  if (memory != nullptr) live.fetch_sub(1, relaxed);
  std::free(memory);
}

}  // namespace

void fail_allocations(std::int32_t one_in, std::uint64_t seed, std::int32_t spared) {
  spared_per_thread.store(spared, relaxed);
  ticket.store(seed, relaxed);
  odds.store(one_in, relaxed);
}

std::int64_t failed_allocations() { return failed.load(relaxed); }
std::int64_t live_allocations() { return live.load(relaxed); }

Truce::Truce() { truces.fetch_add(1, relaxed); }
Truce::~Truce() { truces.fetch_sub(1, relaxed); }

Running::Running(Whose whose) : outer_(std::exchange(running, whose)) {}
Running::~Running() { running = outer_; }

}  // namespace tombola::testing

void* operator new(std::size_t size) {
  void* memory = tombola::testing::allocate(size);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return tombola::testing::allocate(size);
}

void operator delete(void* memory) noexcept { tombola::testing::deallocate(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept {
  tombola::testing::deallocate(memory);
}
