#pragma once

// nanobind's own guards abort the process if a daemon thread wants the GIL while Python exits.

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <unistd.h>

#include <utility>

namespace tombola::python {

/// For a call that may take the GIL. Before 3.14, an exiting Python then ends the thread by
/// unwinding it, which `noexcept` frames do not survive. So it sleeps instead, as 3.14's do.
template <class Call>
auto or_sleep_at_exit(Call call) {
#ifdef __GLIBCXX__
  try {
    return call();
  } catch (const abi::__forced_unwind&) {
    for (;;) pause();
  }
#else
  return call();
#endif
}

template <class... Arguments>
nanobind::object call_method(nanobind::handle target, const char* name, Arguments&&... arguments) {
  return or_sleep_at_exit([&] { return target.attr(name)(std::forward<Arguments>(arguments)...); });
}

/// Lets go of the GIL while it lives, or takes it back for a callback within such a stretch.
class GilScope {
 public:
  enum Kind : bool { released, retaken };

  explicit GilScope(Kind kind) : kind_(kind) { hold(kind_ == retaken); }
  GilScope(const GilScope&) = delete;
  GilScope& operator=(const GilScope&) = delete;
  ~GilScope() { hold(kind_ == released); }

 private:
  static void hold(bool wanted) {
    static thread_local PyThreadState* state = nullptr;
    if (wanted) {
      or_sleep_at_exit([] { PyEval_RestoreThread(state); });
    } else {
      state = PyEval_SaveThread();
    }
  }

  Kind kind_;
};

template <class Call>
auto without_gil(Call call) {
  const GilScope scope(GilScope::released);
  return call();
}

}  // namespace tombola::python
