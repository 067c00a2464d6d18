#include "tests/limits/capped.hpp"

#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <ctime>
#include <fstream>
#include <future>
#include <new>
#include <system_error>

namespace {

std::atomic<std::size_t> heap_bytes = 0;
std::atomic<std::size_t> peak_bytes = 0;

void* counted(void* memory) {
  if (memory == nullptr) throw std::bad_alloc();
  const std::size_t now = heap_bytes += malloc_usable_size(memory);
  if (now > peak_bytes) peak_bytes = now;
  return memory;
}

void release(void* memory) noexcept {
  heap_bytes -= malloc_usable_size(memory);
  std::free(memory);
}

}  // namespace

void* operator new(std::size_t size) { return counted(std::malloc(size)); }
void* operator new(std::size_t size, std::align_val_t alignment) {
  return counted(memalign(static_cast<std::size_t>(alignment), size));
}
void operator delete(void* memory) noexcept { release(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { release(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { release(memory); }

namespace tombola::testing {
namespace {

class Cap {
 public:
  Cap(int resource, rlim_t most) : resource_(resource) {
    getrlimit(resource, &before_);
    const rlimit capped{std::min(most, before_.rlim_cur), before_.rlim_max};
    if (setrlimit(resource, &capped) != 0) throw std::system_error(errno, std::generic_category());
  }
  Cap(const Cap&) = delete;
  Cap& operator=(const Cap&) = delete;
  ~Cap() { setrlimit(resource_, &before_); }

 private:
  int resource_;
  rlimit before_{};
};

rlim_t mapped_bytes() {
  rlim_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return pages * static_cast<rlim_t>(sysconf(_SC_PAGESIZE));
}

}  // namespace

Cost run_capped(const std::function<void()>& work) {
  const Cap memory(RLIMIT_AS, mapped_bytes() + (rlim_t{1} << 30));
  const Cap time(RLIMIT_CPU, static_cast<rlim_t>(std::clock() / CLOCKS_PER_SEC) + 21);
  const std::size_t held = peak_bytes = heap_bytes.load();
  // A new thread has none of the scratch memory of earlier work.
  return std::async(std::launch::async,
                    [&] {
                      work();
                      timespec used{};
                      clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
                      return Cost{1e3 * static_cast<double>(used.tv_sec) +
                                      1e-6 * static_cast<double>(used.tv_nsec),
                                  static_cast<double>(peak_bytes - held) / (1 << 20)};
                    })
      .get();
}

}  // namespace tombola::testing
