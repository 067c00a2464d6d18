#include "actors/system/tracer.hpp"

#include <cstdlib>

#include "actors/system/stopwatch.hpp"
#include "actors/system/thread_id.hpp"

#ifdef TOMBOLA_NVTX
#include <nvtx3/nvToolsExt.h>
#endif

namespace tombola::actors {
namespace {

static_assert(sizeof(SpanRecord) <= 64, "RuntimeOptions::trace_spans says so");

Track& this_track() {
  thread_local Track track{Track::Kind::host, system_thread_id()};
  return track;
}

#ifdef TOMBOLA_NVTX

/// NVTX finds a profiler through this variable, and does nothing without one.
bool profiler_attached() { return std::getenv("NVTX_INJECTION64_PATH") != nullptr; }

nvtxDomainHandle_t our_domain() {
  static nvtxDomainRegistration* const domain = nvtxDomainCreateA("tombola");
  return domain;
}

void push_range(const char* name) {
  nvtxEventAttributes_t attributes{};
  attributes.version = NVTX_VERSION;
  attributes.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
  attributes.messageType = NVTX_MESSAGE_TYPE_ASCII;
  attributes.message.ascii = name;
  nvtxDomainRangePushEx(our_domain(), &attributes);
}

void pop_range() { nvtxDomainRangePop(our_domain()); }

#else

bool profiler_attached() { return false; }
void push_range(const char* /*name*/) {}
void pop_range() {}

#endif

}  // namespace

void enter_track(Track track) noexcept { this_track() = track; }

Tracer::Tracer(std::size_t capacity) : capacity_(capacity), profiled_(profiler_attached()) {
  ring_.reserve(capacity);
}

std::vector<SpanRecord> Tracer::spans() const {
  const std::lock_guard lock(mutex_);
  return ring_;
}

void Span::begin(Tracer& tracer, const SpanLabel& label, FlowId received) noexcept {
  tracer_ = &tracer;
  if (tracer.profiled_) push_range(label.name);
  record_ = {.label = label, .track = this_track(), .begin_ns = now_ns(), .received = received};
}

void Span::end() noexcept {
  Tracer& tracer = *tracer_;
  record_.end_ns = now_ns();
  if (tracer.profiled_) pop_range();
  if (!tracer.keeps_spans()) return;
  const std::lock_guard lock(tracer.mutex_);
  if (tracer.ring_.size() < tracer.capacity_) return tracer.ring_.push_back(record_);
  tracer.ring_[tracer.oldest_] = record_;
  tracer.oldest_ = (tracer.oldest_ + 1) % tracer.capacity_;
}

}  // namespace tombola::actors
