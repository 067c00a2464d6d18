#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>
#include <vector>

namespace tombola::actors {

/// Who is running: an actor, or a thread of the host's.
struct Track {
  enum class Kind : std::uint8_t { host, forward, sampler, preprocessor, processor };

  Kind kind = Kind::host;
  std::int32_t number = 0;

  auto operator<=>(const Track&) const = default;
};

/// This thread's spans belong to the track from now on. Until then it has a host's track of its
/// own.
void enter_track(Track track) noexcept;

/// Joins the sending of a message to its handling.
enum class FlowId : std::uint64_t { none };

/// The strings are literals, and the number is a count or a slot. A token has no way in.
struct SpanLabel {
  const char* name = "";
  const char* key = nullptr;
  std::int32_t value = 0;
};

struct SpanRecord {
  SpanLabel label;
  Track track;
  std::int64_t begin_ns = 0;
  std::int64_t end_ns = 0;
  FlowId sent = FlowId::none;
  FlowId received = FlowId::none;
};

/// Keeps the latest spans, and shows each to NVTX if a profiler is attached. Safe on any thread.
class Tracer {
 public:
  explicit Tracer(std::size_t capacity);

  bool keeps_spans() const { return capacity_ > 0; }
  bool on() const { return keeps_spans() || profiled_; }

  /// In no particular order.
  std::vector<SpanRecord> spans() const;

 private:
  friend class Span;

  const std::size_t capacity_;
  const bool profiled_;
  std::atomic<std::uint64_t> flows_ = 0;
  mutable std::mutex mutex_;
  std::vector<SpanRecord> ring_;
  std::size_t oldest_ = 0;
};

/// Traces its own lifetime, on the thread that made it. With the tracer off it costs a branch.
class Span {
 public:
  Span(Tracer& tracer, const SpanLabel& label, FlowId received = FlowId::none) noexcept {
    if (tracer.on()) begin(tracer, label, received);
  }
  Span(const Span&) = delete;
  Span& operator=(const Span&) = delete;
  ~Span() {
    if (tracer_ != nullptr) end();
  }

  /// For the one message that is sent during this span, to carry to the span that handles it.
  FlowId send() noexcept {
    if (tracer_ != nullptr) record_.sent = FlowId{++tracer_->flows_};
    return record_.sent;
  }

 private:
  void begin(Tracer& tracer, const SpanLabel& label, FlowId received) noexcept;
  void end() noexcept;

  Tracer* tracer_ = nullptr;
  SpanRecord record_;
};

/// Chrome's trace format. A flow is left out unless both of its ends are there.
std::string trace_json(std::vector<SpanRecord> spans);

}  // namespace tombola::actors
