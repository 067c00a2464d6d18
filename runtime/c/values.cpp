#include "runtime/c/values.hpp"

#include "protocol/per_thread.hpp"
#include "protocol/request_checks.hpp"
#include "tombola/limits.hpp"
#include "tombola/parser.hpp"

namespace tombola::c {

static_assert(TOMBOLA_F16 == static_cast<int>(DType::f16) &&
              TOMBOLA_BF16 == static_cast<int>(DType::bf16) &&
              TOMBOLA_DEVICE == static_cast<int>(Memory::device));
static_assert(TOMBOLA_FINISH_STOP == static_cast<int>(Finish::stop) &&
              TOMBOLA_FINISH_LENGTH == static_cast<int>(Finish::length) &&
              TOMBOLA_FINISH_ERROR == static_cast<int>(Finish::error) &&
              TOMBOLA_FINISH_REPETITION == static_cast<int>(Finish::repetition));

// An event points into the C++ values, so these must agree.
static_assert(sizeof(tombola_token_logprob) == sizeof(TokenLogprob) &&
              offsetof(tombola_token_logprob, logprob) == offsetof(TokenLogprob, logprob));
static_assert(sizeof(tombola_steering) == sizeof(Steering) &&
              offsetof(tombola_steering, adaptive_mean) == offsetof(Steering, adaptive_mean));

class CallbackProcessor final : public Processor {
 public:
  explicit CallbackProcessor(const tombola_processor& calls) : calls_(calls) {}
  CallbackProcessor(const CallbackProcessor&) = delete;
  CallbackProcessor& operator=(const CallbackProcessor&) = delete;

  ~CallbackProcessor() override {
    if (owns_context_ && calls_.release != nullptr) calls_.release(calls_.context);
  }

  void take_context() { owns_context_ = true; }

  void accept(Token token) override {
    must(call_back("accept", calls_.accept, calls_.context, token));
  }

  void fill_mask(std::span<std::int32_t> mask) override {
    must(call_back("fill_mask", calls_.fill_mask, calls_.context, mask.data(), mask.size()));
  }

  std::unique_ptr<Processor> fork() const override {
    if (calls_.fork == nullptr) return nullptr;
    auto copy = std::make_unique<CallbackProcessor>(calls_);
    must(call_back("fork", calls_.fork, calls_.context, &copy->calls_.context));
    copy->take_context();
    return copy;
  }

  bool can_roll_back() const override { return calls_.roll_back != nullptr; }

  void roll_back(std::int32_t count) override {
    must(call_back("roll_back", calls_.roll_back, calls_.context, count));
  }

 private:
  tombola_processor calls_;
  bool owns_context_ = false;
};

namespace {

std::vector<Token> tokens_of(const char* field, const Token* tokens, std::size_t count) {
  const std::span<const Token> items = list(field, tokens, count);
  return {items.begin(), items.end()};
}

const Event& event_at(const tombola_events* events, std::size_t index) {
  const std::vector<Event>& all = required("events", events).list;
  if (index >= all.size()) refuse("index", "there is no such event");
  return all[index];
}

void point_to_outputs(const Event& ours, tombola_event& view) {
  view.stop_token = std::get_if<Token>(&ours.stop_reason);
  if (const auto* sequence = std::get_if<std::vector<Token>>(&ours.stop_reason)) {
    view.stop_sequence = sequence->data();
    view.stop_size = sequence->size();
  } else if (const auto* string = std::get_if<std::string>(&ours.stop_reason)) {
    view.stop_string = string->c_str();
    view.stop_size = string->size();
  }
  if (ours.entropy) view.entropy = &*ours.entropy;
  view.sampling_mask = ours.sampling_mask.values.data();
  view.sampling_mask_count = ours.sampling_mask.values.size();
  view.sampling_mask_is_bitmask = ours.sampling_mask.is_bitmask;
  view.token_logprobs = ours.token_logprobs.data();
  view.token_logprob_count = ours.token_logprobs.size();
}

}  // namespace

Vocabulary read_vocabulary(const tombola_vocabulary* theirs) {
  const tombola_vocabulary given = read("vocabulary", theirs);
  if (given.token_count > limits::max_vocabulary) {
    must(past_limit("vocabulary.token_count", "max_vocabulary", limits::max_vocabulary));
  }
  Vocabulary vocabulary{
      .size = static_cast<std::int32_t>(given.token_count),
      .end_tokens = tokens_of("vocabulary.end_tokens", given.end_tokens, given.end_token_count)};
  if (given.texts == nullptr) {
    if (given.text_sizes != nullptr) refuse("vocabulary.text_sizes", "needs texts");
    return vocabulary;
  }
  vocabulary.text.reserve(given.token_count);
  for (std::size_t token = 0; token < given.token_count; ++token) {
    constexpr const char* field = "an entry of vocabulary.texts";
    const char* const text = given.texts[token];
    const std::span<const char> bytes =
        list(field, text,
             given.text_sizes != nullptr ? given.text_sizes[token]
                                         : std::strlen(&required(field, text)));
    vocabulary.text.emplace_back(bytes.begin(), bytes.end());
  }
  return vocabulary;
}

Logits read_logits(const tombola_logits* theirs) {
  const tombola_logits given = read("logits", theirs);
  Logits logits{.data = given.data,
                .rows = narrowed<std::int32_t>("logits.row_count", given.row_count),
                .row_stride = given.row_stride,
                .dtype = enumerator("logits.dtype", given.dtype, DType::bf16),
                .memory = enumerator("logits.memory", given.memory, Memory::device),
                .stream = given.stream};
  if (given.row_pointers != nullptr) logits.row_pointers = {given.row_pointers, given.row_count};
  return logits;
}

std::optional<std::int32_t> read_device(std::int32_t use_cuda, std::int32_t cuda_device) {
  if (use_cuda != 0) return cuda_device;
  if (cuda_device != 0) refuse("cuda_device", "needs use_cuda");
  return std::nullopt;
}

std::chrono::microseconds read_timeout(std::int64_t timeout_us) {
  // To `poll` it would mean for ever, so it must not pass for no wait at all.
  if (timeout_us < 0) refuse("timeout_us", "is negative");
  return std::chrono::microseconds(timeout_us);
}

std::vector<Event>& emptied(tombola_events* events) {
  std::vector<Event>& all = required("events", events).list;
  all.clear();
  return all;
}

Request Admitting::read_request(const tombola_request* theirs) {
  const tombola_request given = read("request", theirs);
  ParsedParams parsed;
  if (given.params != nullptr) {
    if (given.params_json != nullptr) refuse("params", "replaces params_json; give only one");
    parsed = given.params->parsed;
  } else if (given.params_json != nullptr) {
    parsed = must(must(Parser::create()).parse(given.params_json, given.prompt_count));
  }
  warnings_ = std::move(parsed.warnings);
  Request request{.params = std::move(parsed.params),
                  .prompt = tokens_of("prompt", given.prompt, given.prompt_count),
                  .output = tokens_of("output", given.output, given.output_count),
                  .sample = narrowed<std::int32_t>("sample", given.sample),
                  .processor = read_processor(given.processor)};
  if (given.steering != nullptr) {
    request.steering = Steering{given.steering->mirostat_mu, given.steering->adaptive_mean};
  }
  return request;
}

std::shared_ptr<Processor> Admitting::read_processor(const tombola_processor* theirs) {
  if (theirs == nullptr) return nullptr;
  const tombola_processor calls = read("processor", theirs);
  required("processor.accept", calls.accept);
  required("processor.fill_mask", calls.fill_mask);
  processor_ = std::make_shared<CallbackProcessor>(calls);
  return processor_;
}

void Admitting::accept(const Admission& admission) noexcept {
  if (processor_) processor_->take_context();
  const char* warnings = "out of memory for the warnings\n";
  // The sequence is open by now, so the call may no longer fail.
  serve([&] {
    std::string& lines = per_thread<struct WarningLines, std::string>();
    lines.clear();
    for (const std::string& warning : warnings_) lines.append(warning).push_back('\n');
    for (const std::string& warning : admission.warnings) lines.append(warning).push_back('\n');
    warnings = lines.c_str();
  });
  output_.write({.sequence = static_cast<tombola_sequence>(admission.sequence),
                 .sequence_count = admission.sequences.size(),
                 .seed = admission.seed,
                 .warnings = warnings});
}

}  // namespace tombola::c

using namespace tombola;
using namespace tombola::c;

const char* tombola_buffer_data(const tombola_buffer* buffer) {
  return buffer == nullptr ? "" : buffer->bytes.c_str();
}

size_t tombola_buffer_size(const tombola_buffer* buffer) {
  return buffer == nullptr ? 0 : buffer->bytes.size();
}

void tombola_buffer_destroy(tombola_buffer* buffer) { delete buffer; }

tombola_code tombola_events_create(tombola_events** events) {
  return serve([&] {
    tombola_events*& made = cleared("events", events);
    made = new tombola_events;
  });
}

void tombola_events_destroy(tombola_events* events) { delete events; }

size_t tombola_events_count(const tombola_events* events) {
  return events == nullptr ? 0 : events->list.size();
}

tombola_code tombola_events_get(const tombola_events* events, size_t index, tombola_event* event) {
  return serve([&] {
    const Event& ours = event_at(events, index);
    tombola_event view{.sequence = static_cast<tombola_sequence>(ours.sequence),
                       .token = ours.token.value_or(TOMBOLA_NO_TOKEN),
                       .finish = static_cast<std::int32_t>(ours.finish),
                       .code = static_cast<tombola_code>(ours.status.code),
                       .last = ours.last,
                       .message = ours.status.message.c_str(),
                       .text = ours.text.c_str(),
                       .text_size = ours.text.size(),
                       .parent = static_cast<tombola_sequence>(ours.parent.value_or(SequenceId{})),
                       .dropped = ours.dropped,
                       .hypothesis_count = static_cast<std::int32_t>(ours.hypotheses.size())};
    if (ours.logprobs) {
      view.logprob = ours.logprobs->logprob;
      view.rank = ours.logprobs->rank;
      view.top = reinterpret_cast<const tombola_token_logprob*>(ours.logprobs->top.data());
      view.top_count = ours.logprobs->top.size();
    }
    if (ours.steering) view.steering = reinterpret_cast<const tombola_steering*>(&*ours.steering);
    point_to_outputs(ours, view);
    Output("event", event).write(view);
  });
}

tombola_code tombola_events_hypothesis(const tombola_events* events, size_t index, size_t place,
                                       tombola_hypothesis* hypothesis) {
  return serve([&] {
    const std::vector<Hypothesis>& all = event_at(events, index).hypotheses;
    if (place >= all.size()) refuse("place", "there is no such hypothesis");
    const Hypothesis& ours = all[place];
    Output("hypothesis", hypothesis)
        .write({.tokens = ours.tokens.data(),
                .token_count = static_cast<std::int32_t>(ours.tokens.size()),
                .finish = static_cast<std::int32_t>(ours.finish),
                .text = ours.text.c_str(),
                .text_size = ours.text.size(),
                .logprob = ours.logprob,
                .score = ours.score});
  });
}
