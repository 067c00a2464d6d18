#pragma once

#include <utility>

namespace tombola {

/// Allocates this thread's `thread_local` storage now. In a library that was loaded at run time, as
/// Python's modules are, glibc allocates it at first use, and ends the process if that fails. The
/// first use is often the very exception that reports a lack of memory.
void prepare_thread_storage() noexcept;

/// Frees an object when its thread ends. Unlike a destructor of its own, it takes no memory to set
/// up.
struct ThreadCleanup {
  void (*run)() = nullptr;
  ThreadCleanup* next = nullptr;
};
void at_thread_exit(ThreadCleanup& cleanup) noexcept;

/// This thread's object for a tag, made on first use. Unlike a `thread_local` one, it also serves
/// the host's destructors and `atexit` handlers, which run after those are gone.
template <class Tag, class T, class... Arguments>
T& per_thread(Arguments... arguments) {
  thread_local T* object = nullptr;
  thread_local ThreadCleanup cleanup{[] { delete std::exchange(object, nullptr); }};
  if (object == nullptr) {
    object = new T(arguments...);
    at_thread_exit(cleanup);
  }
  return *object;
}

}  // namespace tombola
