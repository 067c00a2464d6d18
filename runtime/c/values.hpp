#pragma once

// The handles and structs that the sampler and the generator share.

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/c/boundary.hpp"
#include "runtime/fork_guard.hpp"
#include "tombola/event.hpp"
#include "tombola/logits.hpp"
#include "tombola/runtime.hpp"

struct tombola_runtime {
  tombola::Runtime runtime;
  tombola::ForkGuard fork_guard;
};

struct tombola_params {
  tombola::ParsedParams parsed;
  std::string warnings;  ///< These two are one to a line, for C to point at.
  std::string unsupported;
};

struct tombola_events {
  std::vector<tombola::Event> list;
};

struct tombola_buffer {
  std::string bytes;
};

namespace tombola::c {

/// A handle of this process. In C every call can say that it is not, even where C++ has no status.
template <class Handle>
Handle& usable(const char* field, Handle* handle) {
  if (required(field, handle).fork_guard.forked()) must(ForkGuard::refusal());
  return *handle;
}

Vocabulary read_vocabulary(const tombola_vocabulary* theirs);
Logits read_logits(const tombola_logits* theirs);
std::optional<std::int32_t> read_device(std::int32_t use_cuda, std::int32_t cuda_device);
std::chrono::microseconds read_timeout(std::int64_t timeout_us);

/// The list for a call's events, which is empty if the call fails.
std::vector<Event>& emptied(tombola_events* events);

class CallbackProcessor;

/// A call that admits a sequence. The processor's context changes hands only in `accept`.
class Admitting {
 public:
  explicit Admitting(tombola_admission* admission) : output_("admission", admission) {}

  Request read_request(const tombola_request* theirs);
  std::shared_ptr<Processor> read_processor(const tombola_processor* theirs);
  void accept(const Admission& admission) noexcept;

 private:
  Output<tombola_admission> output_;
  std::shared_ptr<CallbackProcessor> processor_;
  std::vector<std::string> warnings_;
};

}  // namespace tombola::c
