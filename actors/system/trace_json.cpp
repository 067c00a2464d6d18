#include <algorithm>
#include <array>
#include <map>
#include <string_view>
#include <tuple>
#include <unordered_map>

#include "actors/system/tracer.hpp"

namespace tombola::actors {
namespace {

constexpr std::array kind_names = {"host", "forward", "sampler", "preprocessor", "processor"};

/// Without floating point, so that no digit is lost and the host's locale has no say.
std::string microseconds(std::int64_t ns) {
  return std::to_string(ns / 1000) + "." + std::to_string(1000 + ns % 1000).substr(1);
}

/// Written as text, since a JSON tree would take some twenty times the memory of the spans. Every
/// string in it is a literal of ours, so none needs escaping.
class EventList {
 public:
  void add(char phase, std::string_view name, std::size_t track, std::string_view rest) {
    text_ += R"({"ph":")";
    text_ += phase;
    text_.append(R"(","name":")").append(name).append(R"(","pid":1,"tid":)");
    text_.append(std::to_string(track)).append(",").append(rest).append("},\n");
  }

  /// It has at least one event.
  std::string finish() && {
    text_.replace(text_.size() - 2, 2, "\n]}\n");
    return std::move(text_);
  }

 private:
  std::string text_ = "{\"traceEvents\":[\n";
};

std::string argument(const char* key, const std::string& value) {
  return std::string(R"("args":{")") + key + "\":" + value + "}";
}

/// Numbers the tracks from 1, and names each by its kind and its place among that kind.
std::map<Track, std::size_t> name_tracks(const std::vector<SpanRecord>& spans, EventList& events) {
  std::map<Track, std::size_t> ids;
  for (const SpanRecord& span : spans) ids.try_emplace(span.track);
  std::array<std::size_t, kind_names.size()> named{};
  std::size_t last_id = 0;
  for (auto& [track, id] : ids) {
    id = ++last_id;
    const auto kind = static_cast<std::size_t>(track.kind);
    const std::string name = std::string(kind_names[kind]) + " " + std::to_string(++named[kind]);
    events.add('M', "thread_name", id, argument("name", '"' + name + '"'));
    events.add('M', "thread_sort_index", id, argument("sort_index", std::to_string(id)));
  }
  return ids;
}

}  // namespace

std::string trace_json(std::vector<SpanRecord> spans) {
  // A span comes before those inside it.
  std::ranges::sort(spans, {},
                    [](const SpanRecord& span) { return std::tuple(span.begin_ns, -span.end_ns); });
  std::unordered_map<FlowId, int> flow_ends;
  for (const SpanRecord& span : spans) {
    if (span.sent != FlowId::none) ++flow_ends[span.sent];
    if (span.received != FlowId::none) ++flow_ends[span.received];
  }

  EventList events;
  events.add('M', "process_name", 1, argument("name", R"("tombola")"));
  const std::map<Track, std::size_t> tracks = name_tracks(spans, events);
  for (const SpanRecord& span : spans) {
    const std::size_t track = tracks.at(span.track);
    const std::string when = R"("ts":)" + microseconds(span.begin_ns - spans.front().begin_ns);
    std::string rest = when + R"(,"dur":)" + microseconds(span.end_ns - span.begin_ns);
    if (span.label.key != nullptr) {
      rest.append(",").append(argument(span.label.key, std::to_string(span.label.value)));
    }
    events.add('X', span.label.name, track, rest);
    for (const auto& [phase, flow] : {std::pair('f', span.received), std::pair('s', span.sent)}) {
      if (flow_ends[flow] != 2) continue;
      rest = when + R"(,"cat":"message","bp":"e","id":)";
      rest += std::to_string(static_cast<std::uint64_t>(flow));
      events.add(phase, "message", track, rest);
    }
  }
  return std::move(events).finish();
}

}  // namespace tombola::actors
