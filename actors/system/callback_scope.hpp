#pragma once

namespace tombola::actors {

/// While it lives, host code on this thread is a callback that the owner's shutdown may have to
/// wait for. That shutdown must then run on another thread.
class CallbackScope {
 public:
  /// For the log and the pool's threads, which any loop may be waiting for.
  static constexpr const void* every_owner = nullptr;

  explicit CallbackScope(const void* owner) noexcept : owner_(owner), outer_(innermost()) {
    innermost() = this;
  }
  CallbackScope(const CallbackScope&) = delete;
  CallbackScope& operator=(const CallbackScope&) = delete;
  ~CallbackScope() { innermost() = outer_; }

  static bool any() noexcept { return innermost() != nullptr; }

  static bool of(const void* owner) noexcept {
    for (const CallbackScope* scope = innermost(); scope != nullptr; scope = scope->outer_) {
      if (scope->owner_ == owner || scope->owner_ == every_owner) return true;
    }
    return false;
  }

 private:
  static const CallbackScope*& innermost() noexcept {
    thread_local const CallbackScope* scope = nullptr;
    return scope;
  }

  const void* owner_;
  const CallbackScope* outer_;
};

}  // namespace tombola::actors
