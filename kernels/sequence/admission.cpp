#include "kernels/sequence/admission.hpp"

#include <linux/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cmath>
#include <random>

#include "kernels/sequence/constraint.hpp"
#include "protocol/failure.hpp"
#include "protocol/request_checks.hpp"

namespace tombola::kernels {
namespace {

/// Below 2^53, so that a client that reads JSON numbers as doubles keeps every bit. Each comes from
/// the system, so that processes forked from one parent do not share theirs.
std::uint64_t fresh_seed() {
  std::uint64_t bits = 0;
  // glibc has `getrandom` only from 2.25 on.
  if (syscall(SYS_getrandom, &bits, sizeof bits, GRND_NONBLOCK) != sizeof bits) {
    std::random_device device;
    bits = (std::uint64_t{device()} << 32) | device();
  }
  return bits >> 11;
}

Status check_steering(const Request& request) {
  if (!request.steering) return {};
  if (!steers(request.params)) return invalid("steering: needs mirostat or adaptive_target");
  if (!std::isfinite(request.steering->mirostat_mu) ||
      !std::isfinite(request.steering->adaptive_mean)) {
    return invalid("steering: must be finite");
  }
  return {};
}

}  // namespace

bool steers(const Params& params) { return params.mirostat != 0 || params.adaptive_target >= 0; }

std::int32_t sequence_count(const Params& params) {
  return params.beam_width > 1 ? params.beam_width : params.n;
}

Result<Admission> make_admission(const Request& request, const Vocabulary& vocabulary) {
  return guarded([&]() -> Result<Admission> {
    if (Status status = validate(request, vocabulary); !status.ok()) return status;
    if (request.params.beam_width > 1 && !request.output.empty()) {
      return invalid("output: a beam search cannot be resumed");
    }
    if (Status status = check_steering(request); !status.ok()) return status;
    const std::int32_t count = sequence_count(request.params);
    // Only trying tells whether a processor can fork.
    if (count > 1 && request.processor) Constraint(request.processor, 0).fork();

    Admission admission{.sequence = fresh_ids(count),
                        .seed = request.params.seed ? *request.params.seed : fresh_seed(),
                        .warnings = warnings_for(request.params)};
    if (steers(request.params) && !request.output.empty() && !request.steering) {
      admission.warnings.emplace_back(
          "steering: is not set, so mirostat or adaptive-p starts afresh after `output`");
    }
    for (std::int32_t i = 0; i < count; ++i) {
      admission.sequences.push_back(SequenceId{static_cast<std::uint64_t>(admission.sequence) + i});
    }
    return admission;
  });
}

SequenceId fresh_ids(std::int32_t count) {
  static std::atomic<std::uint64_t> next = 1;
  return SequenceId{next.fetch_add(static_cast<std::uint64_t>(count))};
}

}  // namespace tombola::kernels
