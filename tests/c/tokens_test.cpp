// The C API gives what the C++ API gives, field for field.

#include <map>
#include <sstream>

#include "tests/c/support.hpp"
#include "tombola/generator.hpp"
#include "tombola/sampler.hpp"
#include "tombola/simulated_model.hpp"

namespace tombola::c_test {
namespace {

constexpr std::int32_t size = 512;
const std::vector<Token> prompt{5, 6, 7, 5, 6};

std::unique_ptr<SimulatedModel> make_model() {
  return *SimulatedModel::create({.vocabulary_size = size, .pool_rows = 8});
}

struct Words {
  Words() {
    cpp.text[3] = std::string("a\0b", 3);
    cpp.end_tokens = {9};
    for (const std::string& text : cpp.text) {
      texts.push_back(text.data());
      sizes.push_back(text.size());
    }
    c = sized<tombola_vocabulary>({.token_count = size,
                                   .texts = texts.data(),
                                   .text_sizes = sizes.data(),
                                   .end_tokens = cpp.end_tokens.data(),
                                   .end_token_count = 1});
  }

  Vocabulary cpp = make_model()->vocabulary();
  std::vector<const char*> texts;
  std::vector<std::size_t> sizes;
  tombola_vocabulary c{};
};

std::uint64_t number(SequenceId id) { return static_cast<std::uint64_t>(id); }

/// Ids are counted from the request's first.
std::string describe(const Event& event, std::uint64_t first) {
  std::ostringstream out;
  out << std::hexfloat << '#'
      << (event.sequence == SequenceId{} ? 0 : number(event.sequence) - first) << " token "
      << event.token.value_or(-1) << " finish " << static_cast<int>(event.finish) << ' '
      << name(event.status.code) << event.status.message << " last " << event.last << " dropped "
      << event.dropped << " text " << event.text;
  if (event.parent) out << " parent " << number(*event.parent) - first;
  if (event.steering) out << ' ' << event.steering->mirostat_mu << event.steering->adaptive_mean;
  if (event.logprobs) {
    out << ' ' << event.logprobs->logprob << " rank " << event.logprobs->rank;
    for (const TokenLogprob& top : event.logprobs->top) out << ' ' << top.token << top.logprob;
  }
  for (const Hypothesis& best : event.hypotheses) {
    out << " best " << best.text << static_cast<int>(best.finish) << best.logprob << best.score;
    for (const Token token : best.tokens) out << ' ' << token;
  }
  return out.str();
}

std::vector<Event> events_of(const Handles& c) {
  std::vector<Event> events;
  for (std::size_t i = 0; i < tombola_events_count(c.events); ++i) {
    const tombola_event view = c.event(i);
    Event event{.sequence = SequenceId{view.sequence},
                .finish = static_cast<Finish>(view.finish),
                .status = {static_cast<Code>(view.code), view.message},
                .text = {view.text, view.text_size},
                .last = view.last != 0,
                .dropped = view.dropped != 0};
    if (view.token != TOMBOLA_NO_TOKEN) event.token = view.token;
    if (view.parent != 0) event.parent = SequenceId{view.parent};
    if (view.steering) event.steering = {view.steering->mirostat_mu, view.steering->adaptive_mean};
    if (view.rank != 0) event.logprobs = {view.logprob, view.rank};
    for (const tombola_token_logprob& top : std::span(view.top, view.top_count)) {
      event.logprobs->top.push_back({top.token, top.logprob});
    }
    for (std::int32_t place = 0; place < view.hypothesis_count; ++place) {
      auto best = sized<tombola_hypothesis>();
      ok(tombola_events_hypothesis(c.events, i, place, &best));
      event.hypotheses.push_back({{best.tokens, best.tokens + best.token_count},
                                  {best.text, best.text_size},
                                  static_cast<Finish>(best.finish),
                                  best.logprob,
                                  best.score});
    }
    events.push_back(std::move(event));
  }
  return events;
}

/// One request, opened through both APIs.
struct Twins {
  explicit Twins(const char* json) {
    const tombola_admission admission =
        c.open({.params_json = json, .prompt = prompt.data(), .prompt_count = prompt.size()});
    const Admission theirs = *cpp.open({.params = parse_params(json)->params, .prompt = prompt});
    CHECK(admission.seed == theirs.seed);
    REQUIRE(admission.sequence_count == theirs.sequences.size());
    c_first = admission.sequence;
    cpp_first = number(theirs.sequence);
    CHECK(number(theirs.sequences.back()) == cpp_first + admission.sequence_count - 1);
    for (std::size_t i = 0; i < scores.size(); ++i) scores[i] = static_cast<float>(i * i % 97) / 9;
  }

  void compare() {
    const std::vector<Event> ours = events_of(c);
    REQUIRE(ours.size() == events.size());
    REQUIRE(!ours.empty());
    for (std::size_t i = 0; i < ours.size(); ++i) {
      CHECK(describe(ours[i], c_first) == describe(events[i], cpp_first));
    }
  }

  /// The rows' sequences count from 0.
  void sample(std::vector<tombola_row> rows, tombola_step step = {}) {
    std::vector<Row> cpp_rows;
    for (tombola_row& row : rows) {
      cpp_rows.push_back({SequenceId{cpp_first + row.sequence},
                          static_cast<std::int32_t>(row.index),
                          row.mask,
                          {row.draft, row.draft_count},
                          row.draft_probabilities});
      row = sized(row);
      row.sequence += c_first;
    }
    step = sized(step);
    step.logits = &c_logits;
    step.rows = rows.data();
    step.row_count = rows.size();
    ok(tombola_sampler_sample(c.sampler, &step, c.events));
    const Step cpp_step{logits, cpp_rows, step.no_commit == 0, step.proposal != 0, step.attempt};
    REQUIRE(cpp.sample(cpp_step, events).ok());
    compare();
  }

  Words words;
  Handles c{words.c};
  Sampler cpp = *Sampler::create(*Runtime::create({.workers = 0}), {.vocabulary = words.cpp});
  std::uint64_t c_first = 0;
  std::uint64_t cpp_first = 0;
  std::vector<float> scores = std::vector<float>(8 * 600);
  Logits logits{.data = scores.data(), .rows = 8, .row_stride = 600};
  tombola_logits c_logits =
      sized<tombola_logits>({.data = scores.data(), .row_count = 8, .row_stride = 600});
  std::vector<Event> events;
};

TEST_CASE("steps give the C++ API's events") {
  Twins twins(GENERATE(
      R"({"seed": 1, "n": 2, "max_tokens": 8, "ignore_eos": true, "top_k": 20, "logprobs": 3})",
      R"({"seed": 2, "n": 2, "max_tokens": 8, "ignore_eos": true, "mirostat": 2})",
      R"({"seed": 3, "n": 2, "max_tokens": 8, "dry_multiplier": 2, "allowed_token_ids": [3, 7]})"));
  for (std::size_t i = 0; i < 8; ++i) twins.sample({{.index = i}, {.sequence = 1, .index = 7 - i}});
  CHECK(twins.events.back().finish == Finish::length);
  twins.sample({{}});
  CHECK(twins.c.event().code == TOMBOLA_INVALID_ARGUMENT);
}

TEST_CASE("a beam search gives the C++ API's events") {
  Twins twins(R"({"seed": 1, "beam_width": 3, "n": 2, "max_tokens": 4, "ignore_eos": true})");
  twins.sample({{}});
  CHECK(twins.c.event(1).parent == twins.c_first);
  for (std::size_t i = 0; i < 3; ++i) {
    twins.sample({{.index = i}, {.sequence = 1, .index = i + 1}, {.sequence = 2, .index = i + 4}});
  }
  CHECK(twins.c.event().hypothesis_count == 2);
}

TEST_CASE("masks, drafts, commits, roll-backs, scores and edits match the C++ API's") {
  Twins twins(R"({"seed": 4, "repetition_penalty": 1.5, "logit_bias": {"2": 3}})");
  tombola_sampler* const sampler = twins.c.sampler;
  const SequenceId id{twins.cpp_first};

  const std::vector<std::int32_t> mask(size / 32, 1);
  std::vector<float> probabilities(size);
  twins.sample({{.mask = mask.data(), .probabilities = probabilities.data()}}, {.no_commit = 1});
  const Token drawn = twins.c.event().token;
  CHECK(drawn % 32 == 0);
  CHECK((probabilities[drawn] > 0 && probabilities[drawn + 1] == 0));
  twins.sample({{}}, {.no_commit = 1, .proposal = 1});
  for (const std::uint32_t attempt : {1, 2, 3}) {
    twins.sample({{}}, {.no_commit = 1, .attempt = attempt});
  }

  twins.sample({{}}, {.no_commit = 1});
  const Token draft = twins.c.event().token;
  twins.sample({{.draft = &draft, .draft_count = 1}});
  CHECK(twins.events.size() == 2);
  const Token other = 11;
  probabilities.assign(size, 1e-9F);
  twins.sample({{.draft = &other, .draft_count = 1, .draft_probabilities = probabilities.data()}});
  CHECK(twins.c.event().token == other);

  ok(tombola_sampler_commit(sampler, twins.c_first, 9, twins.c.events));
  twins.events = {*twins.cpp.commit(id, 9)};
  twins.compare();
  CHECK(twins.c.event().finish == TOMBOLA_FINISH_STOP);
  ok(tombola_sampler_roll_back(sampler, twins.c_first, 2));
  REQUIRE(twins.cpp.roll_back(id, 2).ok());
  twins.sample({{.index = 3}});

  ok(tombola_sampler_score(sampler, &twins.c_logits, prompt.data(), 5, 2, twins.c.events));
  REQUIRE(twins.cpp.score(twins.logits, prompt, 2, twins.events).ok());
  twins.compare();

  const std::vector<float> original = twins.scores;
  std::vector<float> expected = original;
  const Row cpp_row{.sequence = id};
  REQUIRE(twins.cpp.edit_in_place({{.data = expected.data(), .rows = 1}, {&cpp_row, 1}}).ok());
  const auto row = sized<tombola_row>({.sequence = twins.c_first});
  const auto step = sized<tombola_step>({.logits = &twins.c_logits, .rows = &row, .row_count = 1});
  ok(tombola_sampler_edit_in_place(sampler, &step));
  CHECK((twins.scores == expected && twins.scores != original));
}

TEST_CASE("forks, snapshots and resumed requests go on alike") {
  constexpr const char* json = R"({"seed": 5, "mirostat": 2, "ignore_eos": true})";
  Twins twins(json);
  Handles& c = twins.c;
  twins.sample({{}});
  const tombola_event first = c.event();
  const tombola_steering steering = *first.steering;

  tombola_buffer* snapshot = nullptr;
  ok(tombola_sampler_snapshot(c.sampler, twins.c_first, &snapshot));
  const char* const bytes = tombola_buffer_data(snapshot);
  auto restored = sized<tombola_admission>();
  const std::size_t length = tombola_buffer_size(snapshot);
  refused(tombola_sampler_restore(c.sampler, bytes, length - 1, nullptr, &restored), "snapshot");
  ok(tombola_sampler_restore(c.sampler, bytes, length, nullptr, &restored));
  const SequenceId in_cpp = twins.cpp.restore(std::as_bytes(std::span(bytes, length)))->sequence;
  tombola_buffer_destroy(snapshot);

  tombola_sequence fork = 0;
  ok(tombola_sampler_fork(c.sampler, twins.c_first, TOMBOLA_SAME_SAMPLE, &fork));
  const tombola_admission resumed = c.open({.params_json = json,
                                            .prompt = prompt.data(),
                                            .prompt_count = prompt.size(),
                                            .output = &first.token,
                                            .output_count = 1,
                                            .steering = &steering});
  for (std::size_t index = 1; index < 8; ++index) {
    std::vector<tombola_row> rows;
    for (const tombola_sequence id : {twins.c_first, fork, restored.sequence, resumed.sequence}) {
      rows.push_back(sized<tombola_row>({.sequence = id}));
    }
    const void* const pointer = &twins.scores[index * 600];
    const auto logits = sized<tombola_logits>({.row_count = 1, .row_pointers = &pointer});
    const auto step = sized<tombola_step>({.logits = &logits, .rows = rows.data(), .row_count = 4});
    ok(tombola_sampler_post(c.sampler, &step));
    const Row row{in_cpp, static_cast<std::int32_t>(index)};
    REQUIRE(twins.cpp.sample({twins.logits, {&row, 1}}, twins.events).ok());
    for (std::size_t left = rows.size(); left > 0; left -= tombola_events_count(c.events)) {
      ok(tombola_sampler_receive(c.sampler, 1'000'000, c.events));
      for (const Event& event : events_of(c)) CHECK(event.token == twins.events.front().token);
    }
  }
}

SimulatedModel& model_of(void* context) { return *static_cast<SimulatedModel*>(context); }

tombola_code code_of(const Status& status) {
  return tombola_fail(static_cast<tombola_code>(status.code), status.message.c_str());
}

tombola_model callbacks_for(SimulatedModel& model) {
  return sized<tombola_model>({
      .context = &model,
      .forward =
          [](void* context, const tombola_chunk* const* theirs, std::size_t count,
             tombola_logits* out) {
            std::vector<Chunk> chunks;
            for (const tombola_chunk* chunk : std::span(theirs, count)) {
              chunks.push_back({SequenceId{chunk->sequence},
                                chunk->position,
                                {chunk->tokens, chunk->token_count},
                                chunk->wants_logits != 0});
            }
            const Result<Logits> logits = model_of(context).forward({chunks});
            if (!logits.ok()) return code_of(logits.status());
            const bool listed = !logits->row_pointers.empty();
            out->data = logits->data;
            out->row_count = listed ? logits->row_pointers.size() : logits->rows;
            out->row_stride = logits->row_stride;
            out->row_pointers = listed ? logits->row_pointers.data() : nullptr;
            return code_of({});
          },
      .release = [](void* context,
                    tombola_sequence id) { model_of(context).release(SequenceId{id}); },
      .reserve = [](void* context, tombola_sequence id, std::int32_t length) -> tombola_code {
        return model_of(context).reserve(SequenceId{id}, length) ? TOMBOLA_OK : TOMBOLA_BUSY;
      },
      .fork =
          [](void* context, tombola_sequence from, tombola_sequence to) {
            return code_of(model_of(context).fork(SequenceId{from}, SequenceId{to}));
          },
      .keeps_previous_logits = 1,
  });
}

/// Each sequence's events, up to its last.
template <class Receive>
std::map<std::uint64_t, std::string> drain(std::uint64_t first, std::size_t left, Receive receive) {
  std::map<std::uint64_t, std::string> lines;
  while (left > 0) {
    for (const Event& event : receive()) {
      INFO(event.status.message);
      REQUIRE(event.status.ok());
      lines[number(event.sequence) - first] += describe(event, first) + '\n';
      if (event.finish != Finish::none) --left;
    }
  }
  return lines;
}

TEST_CASE("the generator gives the C++ API's events") {
  const char* const json =
      GENERATE(R"({"seed": 6, "n": 3, "max_tokens": 20, "dry_multiplier": 1, "logprobs": 1})",
               R"({"seed": 7, "n": 2, "beam_width": 3, "max_tokens": 6})");
  const std::int32_t on_caller = GENERATE(0, 1);
  const Words words;
  const Handles c(words.c);
  const auto model = make_model();
  const tombola_model callbacks = callbacks_for(*model);
  const auto options = sized<tombola_generator_options>({.vocabulary = &words.c,
                                                         .max_batch_tokens = 4,
                                                         .on_caller_thread = on_caller,
                                                         .half_batches = 1 - on_caller});
  tombola_generator* generator = nullptr;
  ok(tombola_generator_create(c.runtime, &callbacks, &options, &generator));
  const auto request = sized<tombola_request>(
      {.params_json = json, .prompt = prompt.data(), .prompt_count = prompt.size(), .sample = 2});
  auto admission = sized<tombola_admission>();
  ok(tombola_generator_submit(generator, &request, &admission));
  const auto ours = drain(admission.sequence, admission.sequence_count, [&] {
    ok(tombola_generator_receive(generator, 1'000'000, c.events));
    return events_of(c);
  });
  tombola_generator_destroy(generator);
  CHECK(model->live_sequences() == 0);

  Generator cpp = *Generator::create(*Runtime::create({.workers = 0}), *model, {words.cpp});
  const Admission theirs =
      *cpp.submit({.params = parse_params(json)->params, .prompt = prompt, .sample = 2});
  CHECK(ours == drain(number(theirs.sequence), theirs.sequences.size(), [&] {
          std::vector<Event> events;
          cpp.receive(events, std::chrono::seconds(1));
          return events;
        }));
}

}  // namespace
}  // namespace tombola::c_test
