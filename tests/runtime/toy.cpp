#include "tests/runtime/toy.hpp"

#include <poll.h>

#include <algorithm>
#include <cstring>
#include <limits>
#include <map>
#include <stdexcept>

#include "kernels/stages/half.hpp"

namespace tombola::testing {
namespace {

constexpr std::size_t toy_rows = 23;
constexpr Token favoured_tokens = 12;

std::vector<Params> sampler_kinds() {
  return {
      {.temperature = 0, .repetition_penalty = 1.5},
      {.temperature = 1.3},
      {.top_k = 8, .top_p = 0.9, .frequency_penalty = 0.4, .presence_penalty = 0.2},
      {.min_p = 0.02, .dry_multiplier = 0.8, .dry_allowed_length = 1},
      {.profile = Profile::llama_cpp, .top_k = 20, .repetition_penalty = 1.3, .repeat_last_n = 6},
      {.typical_p = 0.8, .xtc_probability = 0.5, .xtc_threshold = 0.05},
      {.mirostat = 1, .mirostat_tau = 2, .mirostat_eta = 0.8},
      {.mirostat = 2, .mirostat_tau = 3, .mirostat_eta = 0.8, .presence_penalty = 0.5},
      {.min_p = 0.01, .adaptive_target = 0.2, .adaptive_decay = 0.5},
      {.logit_bias = {{3, 2}, {5, -1}}, .bad_words_ids = {{1, 2}}, .no_repeat_ngram_size = 2},
      {.min_tokens = 5, .stop_token_ids = {4}, .stop_sequences = {{2, 3}}, .logprobs = 3},
      {.dynatemp_range = 0.5, .top_n_sigma = 4, .allowed_token_ids = Tokens{1, 2, 3, 7, 90}},
  };
}

/// The rows of one step, laid out as the options say.
class Batch {
 public:
  Batch(const Toy& toy, const DecodeOptions& options)
      : toy_(toy),
        options_(options),
        stride_(toy.size() + (options.layout == Layout::packed ? 0 : 5)) {}

  void add(SequenceId sequence, Tokens history, Tokens draft) {
    rows_.push_back({sequence, count_, nullptr, drafts_.emplace_back(std::move(draft))});
    add_logits(history);
    for (const Token token : drafts_.back()) {
      history.push_back(token);
      add_logits(history);
    }
  }

  Step step() {
    Logits logits{.dtype = options_.dtype, .memory = options_.memory};
    if (options_.layout == Layout::pointers) {
      for (std::int32_t i = 0; i < count_; ++i) pointers_.push_back(&bytes_[i * row_bytes()]);
      logits.row_pointers = pointers_;
    } else {
      logits.data = bytes_.data();
      logits.rows = count_;
      logits.row_stride = options_.layout == Layout::packed ? 0 : stride_;
    }
    return {.logits = logits, .rows = rows_};
  }

 private:
  std::size_t row_bytes() const { return stride_ * size_in_bytes(options_.dtype); }

  /// The padding is all ones, which is a NaN in every dtype.
  void add_logits(const Tokens& history) {
    bytes_.resize(bytes_.size() + row_bytes(), 0xFF);
    std::uint8_t* row = &bytes_[count_++ * row_bytes()];
    const std::vector<float>& values = toy_.logits(history);
    if (options_.dtype == DType::f32) {
      std::memcpy(row, values.data(), values.size() * sizeof(float));
      return;
    }
    for (const float value : values) {
      const std::uint16_t bits =
          options_.dtype == DType::f16 ? kernels::to_f16(value) : kernels::to_bf16(value);
      std::memcpy(row, &bits, sizeof bits);
      row += sizeof bits;
    }
  }

  const Toy& toy_;
  const DecodeOptions& options_;
  std::int32_t stride_;
  std::int32_t count_ = 0;
  std::vector<std::uint8_t> bytes_;
  std::vector<const void*> pointers_;
  std::deque<Tokens> drafts_;
  std::vector<Row> rows_;
};

Tokens make_draft(const Tokens& truth, std::size_t position, std::mt19937_64& random) {
  Tokens draft(random() % 5);
  for (Token& token : draft) {
    const bool right = position < truth.size() && random() % 5 != 0;
    token = right ? truth[position] : static_cast<Token>(random() % favoured_tokens);
    ++position;
  }
  return draft;
}

}  // namespace

Toy::Toy(std::int32_t size) : vocabulary_{.size = size}, rows_(toy_rows) {
  std::mt19937_64 random(1);
  for (std::vector<float>& row : rows_) {
    for (Token token = 0; token < size; ++token) {
      row.push_back(static_cast<float>(random() % 32) / 8 + (token < favoured_tokens ? 3.F : -4.F));
    }
  }
}

const std::vector<float>& Toy::logits(std::span<const Token> history) const {
  std::size_t hash = 0;
  for (const Token token : history.last(std::min<std::size_t>(2, history.size()))) {
    hash = hash * 7 + token;
  }
  return rows_[hash % toy_rows];
}

std::vector<Request> mixed_requests(std::size_t count, std::int32_t max_tokens) {
  const std::vector<Params> kinds = sampler_kinds();
  std::mt19937_64 random(2);
  std::vector<Request> requests;
  for (std::size_t i = 0; i < count; ++i) {
    Request request{.params = kinds[i % kinds.size()], .prompt = Tokens(1 + random() % 400)};
    request.params.seed = i;
    request.params.max_tokens = max_tokens;
    request.params.min_tokens = std::min(request.params.min_tokens, max_tokens);
    for (Token& token : request.prompt)
      token = static_cast<Token>(random() % (2 * favoured_tokens));
    if (i % 5 == 4) request.processor = std::make_shared<Ascending>(6);
    requests.push_back(std::move(request));
  }
  return requests;
}

template <class Loop>
std::vector<Tokens> decode(Loop& loop, const Toy& toy, const std::vector<Request>& requests,
                           const DecodeOptions& options) {
  std::vector<Tokens> outputs;
  std::map<SequenceId, std::size_t> live;
  for (Request request : requests) {
    if (request.processor) request.processor = request.processor->fork();
    outputs.push_back(request.output);
    live[open(loop, std::move(request))] = outputs.size() - 1;
  }
  std::mt19937_64 random(options.shuffle_seed);
  std::vector<Event> events;
  while (!live.empty()) {
    std::vector<std::pair<SequenceId, std::size_t>> listed(live.begin(), live.end());
    if (options.shuffle_seed != 0) {
      std::ranges::shuffle(listed, random);
      listed.resize(1 + random() % listed.size());
    }
    Batch batch(toy, options);
    for (const auto& [sequence, i] : listed) {
      Tokens history = requests[i].prompt;
      history.insert(history.end(), outputs[i].begin(), outputs[i].end());
      batch.add(sequence, std::move(history),
                options.drafts != nullptr
                    ? make_draft((*options.drafts)[i], outputs[i].size(), random)
                    : Tokens{});
    }
    if (options.posted) {
      must(loop.post(batch.step()));
      events = receive_rows(loop, listed.size());
    } else {
      must(loop.sample(batch.step(), events));
    }
    std::size_t row = 0;
    for (const Event& event : events) {
      must(event.status);
      if (!options.posted && event.sequence != listed.at(row).first) {
        throw std::runtime_error("events are not in row order");
      }
      row += event.last ? 1 : 0;
      outputs[live.at(event.sequence)].push_back(event.token.value());
      if (event.finish == Finish::none) continue;
      must(loop.close(event.sequence));
      live.erase(event.sequence);
    }
    if (row != listed.size()) throw std::runtime_error("a row did not end exactly once");
  }
  return outputs;
}

template <class Loop>
std::vector<Event> receive_rows(Loop& loop, std::size_t rows) {
  std::vector<Event> all;
  std::vector<Event> events;
  while (std::cmp_less(std::ranges::count_if(all, &Event::last), rows)) {
    loop.receive(events, std::chrono::seconds(30));
    if (events.empty()) throw std::runtime_error("a row never finished");
    all.insert(all.end(), events.begin(), events.end());
  }
  return all;
}

template std::vector<Tokens> decode(Sampler&, const Toy&, const std::vector<Request>&,
                                    const DecodeOptions&);
template std::vector<Tokens> decode(actors::StepLoop&, const Toy&, const std::vector<Request>&,
                                    const DecodeOptions&);
template std::vector<Event> receive_rows(Sampler&, std::size_t);
template std::vector<Event> receive_rows(actors::StepLoop&, std::size_t);

std::vector<Tokens> decode_alone(const Toy& toy, const std::vector<Request>& requests) {
  std::vector<Tokens> outputs;
  for (const Request& request : requests) {
    Sampler sampler = make_sampler(toy.vocabulary(), 0, 1);
    outputs.push_back(decode(sampler, toy, {request}).front());
  }
  return outputs;
}

Sampler make_sampler(const Vocabulary& vocabulary, std::int32_t workers, std::int32_t max_sequences,
                     Isa isa) {
  return must(Sampler::create(must(Runtime::create({.workers = workers, .isa = isa})),
                              {.vocabulary = vocabulary, .max_sequences = max_sequences}));
}

void must(const Status& status) {
  if (!status.ok())
    throw std::runtime_error(std::string(name(status.code)) + ": " + status.message);
}

bool readable(int descriptor, int timeout_ms) {
  pollfd waiter{.fd = descriptor, .events = POLLIN};
  return poll(&waiter, 1, timeout_ms) == 1;
}

void Ascending::fill_mask(std::span<std::int32_t> mask) {
  if (accepted_.empty() || accepted_.back() >= period_) return;
  for (Token token = 0; token <= accepted_.back(); ++token) mask[token / 32] &= ~(1 << token % 32);
}

}  // namespace tombola::testing
