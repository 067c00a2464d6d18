#pragma once

#include <utility>

namespace tombola {

/// This thread's object for a tag, made on first use. Unlike a `thread_local` one, it also serves
/// the host's destructors and `atexit` handlers, which run after those are gone.
template <class Tag, class T, class... Arguments>
T& per_thread(Arguments... arguments) {
  thread_local T* object = nullptr;
  if (object == nullptr) {
    object = new T(arguments...);
    struct Owner {
      ~Owner() { delete std::exchange(object, nullptr); }
    };
    thread_local const Owner owner;
  }
  return *object;
}

}  // namespace tombola
