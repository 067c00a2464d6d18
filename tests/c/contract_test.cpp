// What only the C API has: struct sizes, nulls, ownership and callbacks.

#include <poll.h>

#include <array>
#include <atomic>
#include <cstring>
#include <thread>
#include <tuple>

#include "tests/c/support.hpp"

namespace tombola::c_test {
namespace {

const auto vocabulary = sized<tombola_vocabulary>({.token_count = 4});
const std::array<float, 8> scores{0, 3, 1, 2, 0, 1, 2, 3};
const auto logits = sized<tombola_logits>({.data = scores.data(), .row_count = 2});
constexpr const char* greedy = R"({"temperature": 0})";
constexpr tombola_token first_token = 0;

tombola_event sample_one(const Handles& c, tombola_sequence sequence) {
  const auto row = sized<tombola_row>({.sequence = sequence});
  const auto step = sized<tombola_step>({.logits = &logits, .rows = &row, .row_count = 1});
  ok(tombola_sampler_sample(c.sampler, &step, c.events));
  return c.event();
}

/// A struct as a later header might have it.
template <class T>
struct Newer {
  explicit Newer(const T& value = {}) : known(value) { known.struct_size = sizeof(Newer); }

  T known;
  std::uint64_t added = 0;
};

TEST_CASE("an older, shorter struct is read and written only as far as it goes") {
  const Handles c(vocabulary);
  tombola_request request{.struct_size = offsetof(tombola_request, prompt),
                          .params_json = R"({"temperature": 0, "seed": 9})",
                          .prompt_count = 5,  // Would be refused, if it were read.
                          .sample = -1};
  tombola_admission admission{.struct_size = offsetof(tombola_admission, seed), .seed = 1234};
  ok(tombola_sampler_open(c.sampler, &request, &admission));
  CHECK(admission.sequence_count == 1);
  CHECK(admission.seed == 1234);

  struct OlderRow {
    std::size_t struct_size = sizeof(OlderRow);
    tombola_sequence sequence = 0;
    std::size_t index = 0;
  };
  const std::array<OlderRow, 2> rows{
      {{.sequence = admission.sequence},
       {.sequence = c.open({.params_json = greedy}).sequence, .index = 1}}};
  const auto step = sized<tombola_step>(
      {.logits = &logits, .rows = reinterpret_cast<const tombola_row*>(&rows), .row_count = 2});
  ok(tombola_sampler_sample(c.sampler, &step, c.events));
  CHECK(c.event(0).token == 1);
  CHECK(c.event(1).token == 3);
}

TEST_CASE("a newer, longer struct works until it uses what this library lacks") {
  const Handles c(vocabulary);
  Newer<tombola_request> request({.params_json = greedy});
  Newer<tombola_admission> admission;
  admission.added = 7;
  ok(tombola_sampler_open(c.sampler, &request.known, &admission.known));
  CHECK(admission.added == 0);
  CHECK(admission.known.struct_size == sizeof admission);

  const tombola_sequence second = c.open({.params_json = greedy}).sequence;
  std::array rows{Newer<tombola_row>({.sequence = admission.known.sequence}),
                  Newer<tombola_row>({.sequence = second, .index = 1})};
  const Newer<tombola_step> step({.logits = &logits, .rows = &rows[0].known, .row_count = 2});
  ok(tombola_sampler_sample(c.sampler, &step.known, c.events));
  CHECK(c.event(1).token == 3);

  rows[1].added = request.added = 1;
  refused(tombola_sampler_sample(c.sampler, &step.known, c.events), "rows: sets a field");
  CHECK(tombola_events_count(c.events) == 0);
  refused(tombola_sampler_open(c.sampler, &request.known, &admission.known), "request: sets a");
  rows[1].known.struct_size = sizeof(tombola_row);
  refused(tombola_sampler_post(c.sampler, &step.known), "rows: struct_size differs");
}

TEST_CASE("a struct_size that cannot be right is refused, before anything is opened") {
  const Handles c(vocabulary);
  const std::size_t size = GENERATE(as<std::size_t>{}, 0, 4, 13, SIZE_MAX - 7);
  tombola_request request{.struct_size = size};
  auto admission = sized<tombola_admission>();
  refused(tombola_sampler_open(c.sampler, &request, &admission), "request: struct_size");
  request = sized(request);
  admission.struct_size = size;
  refused(tombola_sampler_open(c.sampler, &request, &admission), "admission: struct_size");
  auto stats = sized<tombola_stats>();
  ok(tombola_runtime_stats(c.runtime, &stats));
  CHECK(stats.live_sequences == 0);
}

/// Calls a function with each of its pointers null in turn.
template <class... Parameters>
void refuses_each_null(tombola_code (*function)(Parameters...),
                       std::type_identity_t<Parameters>... arguments) {
  constexpr std::array is_pointer{std::is_pointer_v<Parameters>...};
  for (std::size_t nulled = 0; nulled < is_pointer.size(); ++nulled) {
    if (!is_pointer[nulled]) continue;
    std::size_t place = 0;
    const auto next = [&](auto value) { return place++ == nulled ? decltype(value){} : value; };
    const std::tuple<Parameters...> given{next(arguments)...};
    CHECK(std::apply(function, given) == TOMBOLA_INVALID_ARGUMENT);
    CHECK(std::string(tombola_last_error()).ends_with(": is null"));
  }
}

tombola_code two_rows(void*, const tombola_chunk* const*, std::size_t count, tombola_logits* out) {
  *out = sized<tombola_logits>({.data = scores.data(), .row_count = count});
  return TOMBOLA_OK;
}

TEST_CASE("every null is refused") {
  const Handles c(vocabulary);
  const tombola_sequence id = c.open({}).sequence;
  const auto request = sized<tombola_request>({.prompt = &first_token, .prompt_count = 1});
  const auto step = sized<tombola_step>({.logits = &logits});
  const auto options = sized<tombola_sampler_options>({.vocabulary = &vocabulary});
  const auto model = sized<tombola_model>({.forward = two_rows});
  const auto limits = sized<tombola_generator_options>({.vocabulary = &vocabulary});
  auto admission = sized<tombola_admission>();
  auto event = sized<tombola_event>();
  auto stats = sized<tombola_stats>();
  tombola_sampler* sampler = c.sampler;
  tombola_generator* generator = nullptr;
  tombola_buffer* buffer = nullptr;
  tombola_sequence copy = 0;
  int number = 0;

  sample_one(c, id);
  refuses_each_null(tombola_events_get, c.events, 0, &event);
  refuses_each_null(tombola_events_create, nullptr);
  refused(tombola_runtime_create(nullptr, nullptr), "runtime: is null");
  refuses_each_null(tombola_runtime_workers, c.runtime, &number);
  refuses_each_null(tombola_runtime_stats, c.runtime, &stats);
  refuses_each_null(tombola_runtime_prometheus_text, c.runtime, &buffer);
  refuses_each_null(tombola_runtime_trace_json, c.runtime, &buffer);
  refuses_each_null(tombola_sampler_create, c.runtime, &options, &sampler);
  CHECK(sampler == nullptr);
  refuses_each_null(tombola_sampler_open, c.sampler, &request, &admission);
  refuses_each_null(tombola_sampler_close, c.sampler, id);
  refuses_each_null(tombola_sampler_ready, c.sampler, id, &number);
  refuses_each_null(tombola_sampler_sample, c.sampler, &step, c.events);
  refuses_each_null(tombola_sampler_post, c.sampler, &step);
  refuses_each_null(tombola_sampler_receive, c.sampler, 0, c.events);
  refuses_each_null(tombola_sampler_descriptor, c.sampler, &number);
  refuses_each_null(tombola_sampler_commit, c.sampler, id, 0, c.events);
  refuses_each_null(tombola_sampler_fork, c.sampler, id, 0, &copy);
  refuses_each_null(tombola_sampler_roll_back, c.sampler, id, 0);
  refuses_each_null(tombola_sampler_score, c.sampler, &logits, &first_token, 1, 0, c.events);
  refuses_each_null(tombola_sampler_score_request, c.sampler, &request, &logits, &first_token, 1,
                    c.events);
  refuses_each_null(tombola_sampler_edit_in_place, c.sampler, &step);
  refuses_each_null(tombola_sampler_snapshot, c.sampler, id, &buffer);
  refused(tombola_sampler_record(nullptr, 1, nullptr), "sampler: is null");
  refused(tombola_sampler_restore(c.sampler, nullptr, 8, nullptr, &admission), "bytes: is null");
  refuses_each_null(tombola_generator_create, c.runtime, &model, &limits, &generator);

  ok(tombola_generator_create(c.runtime, &model, &limits, &generator));
  refuses_each_null(tombola_generator_submit, generator, &request, &admission);
  refuses_each_null(tombola_generator_cancel, generator, id);
  refuses_each_null(tombola_generator_receive, generator, 0, c.events);
  refuses_each_null(tombola_generator_descriptor, generator, &number);
  tombola_generator_destroy(generator);

  tombola_runtime_destroy(nullptr);
  tombola_sampler_destroy(nullptr);
  tombola_generator_destroy(nullptr);
  tombola_events_destroy(nullptr);
  tombola_buffer_destroy(nullptr);
  CHECK(tombola_events_count(nullptr) + tombola_buffer_size(nullptr) == 0);
}

TEST_CASE("a bad value is refused by name, even if its low bits are good") {
  const Handles c(vocabulary);
  const tombola_sequence id = c.open({.params_json = greedy}).sequence;
  const auto open = [&](tombola_request request) {
    request = sized(request);
    auto admission = sized<tombola_admission>();
    return tombola_sampler_open(c.sampler, &request, &admission);
  };
  refused(open({.params_json = R"({"top_p": 2})"}), "top_p");
  refused(open({.params_json = "{"}), "");
  refused(open({.prompt_count = 1}), "prompt: is null");
  refused(open({.prompt = &first_token, .prompt_count = SIZE_MAX}), "prompt: its count");
  refused(open({.sample = std::int64_t{1} << 32}), "sample");

  const auto post = [&](tombola_logits view, tombola_row row, tombola_step step) {
    view.data = scores.data();
    view.row_count += 1;
    row.sequence = id;
    view = sized(view), row = sized(row), step = sized(step);
    step.logits = &view, step.rows = &row, step.row_count = 1;
    return tombola_sampler_post(c.sampler, &step);
  };
  refused(post({.dtype = 256}, {}, {}), "logits.dtype");
  refused(post({.memory = 256}, {}, {}), "logits.memory");
  refused(post({.row_count = std::size_t{1} << 32}, {}, {}), "logits.row_count");
  refused(post({}, {.index = std::size_t{1} << 32}, {}), "index");
  refused(post({}, {.draft_count = 1}, {}), "draft: is null");
  refused(post({}, {}, {.mask_memory = 256}), "mask_memory");
  refused(post({}, {}, {.launch_graph = [](void*) { return 0; }}), "launch_graph");
  refused(tombola_sampler_record(c.sampler, 1, nullptr), "record");
  refused(tombola_sampler_receive(c.sampler, -1, c.events), "timeout_us");

  const auto create = [&](tombola_vocabulary words, std::int32_t device = 0) {
    words = sized(words);
    const auto options =
        sized<tombola_sampler_options>({.vocabulary = &words, .cuda_device = device});
    tombola_sampler* sampler = nullptr;
    return tombola_sampler_create(c.runtime, &options, &sampler);
  };
  const std::array<const char*, 2> texts{"a", nullptr};
  refused(create({.token_count = (std::size_t{1} << 32) + 4}), "vocabulary.token_count");
  refused(create({.token_count = 2, .texts = texts.data()}), "an entry of vocabulary.texts");
  refused(create(vocabulary, 1), "cuda_device");

  CHECK(sample_one(c, id).token == 1);
  auto event = sized<tombola_event>();
  auto hypothesis = sized<tombola_hypothesis>();
  refused(tombola_events_get(c.events, 1, &event), "index");
  refused(tombola_events_hypothesis(c.events, 0, 0, &hypothesis), "place");
  ok(tombola_sampler_close(c.sampler, id));
  CHECK(tombola_sampler_close(c.sampler, id) == TOMBOLA_NOT_FOUND);
}

TEST_CASE("each thread has its own message, and a long one is cut") {
  refused(tombola_events_create(nullptr), "events");
  std::size_t length = 0;
  std::thread([&] {
    tombola_fail(TOMBOLA_HOST_ERROR, std::string(5000, 'x').c_str());
    length = std::strlen(tombola_last_error());
  }).join();
  CHECK(length == 1023);
  CHECK(std::string(tombola_last_error()) == "events: is null");
}

TEST_CASE("warnings, the log, stats and the trace come through") {
  std::string log;
  const Handles c(vocabulary, {.workers = TOMBOLA_NO_WORKERS,
                               .trace_spans = 64,
                               .log =
                                   [](void* context, std::int32_t level, const char* message) {
                                     *static_cast<std::string*>(context) +=
                                         std::to_string(level) + message;
                                   },
                               .log_context = &log});
  CHECK(log == "0started with 0 workers");
  CHECK(std::string(c.open({}).warnings).empty());
  const tombola_admission admission = c.open({.params_json = R"({"top_q": 1})"});
  CHECK(std::string(admission.warnings).find("top_q") != std::string::npos);
  std::int32_t ready = 0;
  ok(tombola_sampler_ready(c.sampler, admission.sequence, &ready));
  CHECK(ready == 1);
  sample_one(c, admission.sequence);

  auto stats = sized<tombola_stats>();
  ok(tombola_runtime_stats(c.runtime, &stats));
  CHECK((stats.tokens == 1 && stats.live_sequences == 2 && stats.admission.count == 2));
  const auto gives = [&](auto function, const char* part) {
    tombola_buffer* buffer = nullptr;
    ok(function(c.runtime, &buffer));
    CHECK(std::strstr(tombola_buffer_data(buffer), part) != nullptr);
    tombola_buffer_destroy(buffer);
  };
  gives(tombola_runtime_prometheus_text, "tombola_live_sequences 2");
  gives(tombola_runtime_trace_json, "traceEvents");
}

/// Allows only the token that counts those accepted so far, and fails at the third.
struct Counter {
  static Counter& of(void* context) { return *static_cast<Counter*>(context); }

  static tombola_processor processor(std::atomic<int>& live) {
    ++live;
    return sized<tombola_processor>({
        .context = new Counter{&live},
        .accept = [](void* context, tombola_token) -> tombola_code {
          return ++of(context).count < 3 ? TOMBOLA_OK : tombola_fail(-5, "too many");
        },
        .fill_mask = [](void* context, std::int32_t* mask, std::size_t words) -> tombola_code {
          mask[words - 1] = 1 << of(context).count;
          return TOMBOLA_OK;
        },
        .fork = [](void* context, void** copy) -> tombola_code {
          ++*of(context).live;
          *copy = new Counter(of(context));
          return TOMBOLA_OK;
        },
        .roll_back = [](void* context, std::int32_t tokens) -> tombola_code {
          of(context).count -= tokens;
          return TOMBOLA_OK;
        },
        .release =
            [](void* context) {
              --*of(context).live;
              delete &of(context);
            },
    });
  }

  std::atomic<int>* live = nullptr;
  std::int32_t count = 0;
};

TEST_CASE("a processor constrains, forks, rolls back and fails, and is released once") {
  std::atomic<int> live = 0;
  {
    const Handles c(vocabulary);
    const tombola_processor processor = Counter::processor(live);
    const auto bad = sized<tombola_request>({.processor = &processor, .sample = -1});
    auto admission = sized<tombola_admission>();
    refused(tombola_sampler_open(c.sampler, &bad, &admission), "sample");
    REQUIRE(live == 1);

    const tombola_sequence id =
        c.open({.params_json = R"({"n": 2})", .processor = &processor}).sequence;
    CHECK(sample_one(c, id).token == 0);
    CHECK(sample_one(c, id).token == 1);
    ok(tombola_sampler_roll_back(c.sampler, id, 1));
    CHECK(sample_one(c, id).token == 1);
    CHECK(sample_one(c, id).token == 2);
    const tombola_event failure = sample_one(c, id);
    CHECK(failure.code == TOMBOLA_HOST_ERROR);
    CHECK(std::string(failure.message) == "processor: accept: too many");
    CHECK(sample_one(c, id + 1).token == 0);
    CHECK(live == 2);
  }
  CHECK(live == 0);
}

TEST_CASE("a model's failure, or a cancel, ends the sequence with its reason") {
  const Handles c(vocabulary);
  const auto last_event = [&](tombola_model model, bool cancel = false) {
    model = sized(model);
    const auto options = sized<tombola_generator_options>({.vocabulary = &vocabulary});
    const auto request = sized<tombola_request>({.prompt = &first_token, .prompt_count = 1});
    auto admission = sized<tombola_admission>();
    tombola_generator* generator = nullptr;
    ok(tombola_generator_create(c.runtime, &model, &options, &generator));
    ok(tombola_generator_submit(generator, &request, &admission));
    if (cancel) ok(tombola_generator_cancel(generator, admission.sequence));
    pollfd waiting{.events = POLLIN};
    ok(tombola_generator_descriptor(generator, &waiting.fd));
    tombola_event event{};
    while (event.finish == TOMBOLA_FINISH_NONE) {
      REQUIRE(poll(&waiting, 1, 60'000) == 1);
      ok(tombola_generator_receive(generator, 0, c.events));
      if (const std::size_t count = tombola_events_count(c.events)) event = c.event(count - 1);
    }
    tombola_generator_destroy(generator);
    return std::to_string(event.code) + ' ' + event.message;
  };
  CHECK(last_event({.forward = [](auto...) {
          return tombola_fail(TOMBOLA_DEVICE_ERROR, "hot");
        }}) == "7 forward: hot");
  CHECK(last_event({.forward = [](auto...) { return 256; }}) == "8 forward: returned 256");
  CHECK(last_event({.forward = [](auto...) -> tombola_code {
          throw std::bad_alloc();
        }}).starts_with("8 "));
  CHECK(last_event({.forward = two_rows, .reserve = [](auto...) { return 1; }}).starts_with("8 "));
  CHECK(last_event({.forward = two_rows, .reserve = [](auto...) { return 4; }}).starts_with("4 "));
  CHECK(last_event({.forward = two_rows}, true).starts_with("5 "));
}

}  // namespace
}  // namespace tombola::c_test
