#include "adapters/llama/server/decodes.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "protocol/step_path.hpp"
namespace tombola::llama::server {
namespace {

struct Context {
  std::uint64_t decode = 0;
  std::vector<Output> outputs;
  bool drawn_together = false;
  std::map<llama_seq_id, ServerSampler*> samplers;
};

/// Never destroyed, since a server may free its samplers while the process exits.
std::map<const llama_context*, Context>& contexts() {
  static auto* const all = new std::map<const llama_context*, Context>;
  return *all;
}

/// One call of the sampler. Its buffers are kept from one to the next.
class JointDraw {
 public:
  void clear() {
    samplers_.clear();
    places_.clear();
    rows_.clear();
    logits_.clear();
  }

  /// Skips a sampler that is there already, as with the later rows of a draft.
  void add(ServerSampler& sampler, const Place& place) {
    if (!sampler.in_place || sampler.slot.has_drawn()) return;
    if (!samplers_.empty() && samplers_.front()->model != sampler.model) return;
    if (std::ranges::find(samplers_, &sampler) != samplers_.end()) return;
    const float* const logits = llama_get_logits_ith(place.context, place.index);
    const Result<SequenceId> sequence = sampler.slot.sequence();
    if (logits == nullptr || !sequence.ok()) return;
    rows_.push_back({.sequence = *sequence, .index = static_cast<std::int32_t>(logits_.size())});
    logits_.push_back(logits);
    samplers_.push_back(&sampler);
    places_.push_back(place);
  }

  void run() {
    if (samplers_.empty()) return;
    Model& model = *samplers_.front()->model;
    std::vector<Event>& events = model.pool->events;
    const Step step{.logits = {.row_pointers = logits_}, .rows = rows_, .commit = false};
    if (!model.pool->sampler.sample(step, events).ok()) return;
    ++model.calls_in_place;
    for (std::size_t i = 0; i < samplers_.size(); ++i) {
      if (events[i].token) samplers_[i]->ahead = {places_[i], std::move(events[i])};
    }
  }

 private:
  std::vector<ServerSampler*> samplers_;
  std::vector<Place> places_;
  std::vector<Row> rows_;
  std::vector<const void*> logits_;
};

TOMBOLA_STEP_PATH void draw_with_others(ServerSampler& sampler, const Place& place,
                                        Context& context) {
  static JointDraw draw;
  draw.clear();
  draw.add(sampler, place);
  const bool with_others = !std::exchange(context.drawn_together, true);
  const auto own = std::ranges::find(context.outputs, place.index, &Output::index);
  if (own != context.outputs.end()) context.samplers[own->sequence] = &sampler;
  for (const Output& output : with_others ? context.outputs : std::span<Output>()) {
    const auto other = context.samplers.find(output.sequence);
    if (other == context.samplers.end()) continue;
    draw.add(*other->second, {place.context, place.decode, output.index});
  }
  draw.run();
}

}  // namespace

void note_decode(llama_context* context, std::vector<Output> outputs) {
  Context& known = contexts()[context];
  ++known.decode;
  known.outputs = std::move(outputs);
  known.drawn_together = false;
}

bool is_current(const Place& place) { return contexts()[place.context].decode == place.decode; }

TOMBOLA_STEP_PATH std::optional<Token> draw_in_place(ServerSampler& sampler, llama_context* context,
                                                     std::int32_t index) {
  if (!sampler.in_place) return std::nullopt;
  Context& known = contexts()[context];
  const Place place{context, known.decode, index};
  if (!sampler.ahead || sampler.ahead->place != place) {
    sampler.ahead.reset();
    draw_with_others(sampler, place, known);
    if (!sampler.ahead) return std::nullopt;
  }
  sampler.slot.note_drawn(std::move(sampler.ahead->event));
  sampler.ahead.reset();
  sampler.last = {.place = place};
  ++sampler.model->draws_in_place;
  return sampler.slot.event().token;
}

void forget(const ServerSampler& sampler) {
  for (auto& [address, context] : contexts()) {
    std::erase_if(context.samplers, [&](const auto& entry) { return entry.second == &sampler; });
  }
}

}  // namespace tombola::llama::server
