#include "runtime/c/sampler.hpp"

using namespace tombola;
using namespace tombola::c;

namespace {

/// The rows are as far apart as the caller's header makes them.
void read_rows(const tombola_step& step, std::vector<Row>& rows) {
  rows.clear();
  if (list("rows", step.rows, step.row_count).empty()) return;
  const std::size_t stride = size_of("rows", step.rows);
  const auto* const bytes = reinterpret_cast<const std::byte*>(step.rows);
  for (std::size_t i = 0; i < step.row_count; ++i) {
    const auto* const theirs = reinterpret_cast<const tombola_row*>(bytes + i * stride);
    if (size_of("rows", theirs) != stride) refuse("rows", "struct_size differs between them");
    const tombola_row row = read("rows", theirs);
    rows.push_back({.sequence = SequenceId{row.sequence},
                    .index = narrowed<std::int32_t>("index", row.index),
                    .mask = row.mask,
                    .draft = list("draft", row.draft, row.draft_count),
                    .draft_probabilities = row.draft_probabilities,
                    .probabilities = row.probabilities,
                    .processed_logprob = row.processed_logprob,
                    .entropy = row.entropy,
                    .sampling_mask = row.sampling_mask});
    if (row.forced_token != nullptr) rows.back().forced_token = *row.forced_token;
  }
}

/// A step that keeps its rows alive.
struct HeldStep : Step {
  std::shared_ptr<std::vector<Row>> storage;
};

HeldStep read_step(tombola_sampler* sampler, const tombola_step* theirs) {
  std::vector<Row>& rows = *required("sampler", sampler).rows;
  const tombola_step given = read("step", theirs);
  read_rows(given, rows);
  Step step{.logits = read_logits(given.logits),
            .rows = rows,
            .commit = given.no_commit == 0,
            .proposal = given.proposal != 0,
            .attempt = given.attempt,
            .mask_memory = enumerator("mask_memory", given.mask_memory, Memory::device),
            .device_tokens = given.device_tokens};
  if (given.launch_graph != nullptr) {
    step.launch_graph = [launch = given.launch_graph, context = given.launch_context] {
      must(call_back("launch_graph", launch, context));
    };
  }
  return {std::move(step), sampler->rows};
}

}  // namespace

SamplerOptions tombola::c::read_options(const tombola_sampler_options* theirs) {
  const tombola_sampler_options given = read("options", theirs);
  SamplerOptions ours{.vocabulary = read_vocabulary(given.vocabulary),
                      .cuda_device = read_device(given.use_cuda, given.cuda_device),
                      .max_device_rows = given.max_device_rows,
                      .max_device_tokens = given.max_device_tokens};
  if (given.max_sequences != 0) ours.max_sequences = given.max_sequences;
  if (given.processor_timeout_us != 0) {
    ours.processor_timeout = std::chrono::microseconds(given.processor_timeout_us);
  }
  return ours;
}

tombola_code tombola_sampler_create(const tombola_runtime* runtime,
                                    const tombola_sampler_options* options,
                                    tombola_sampler** sampler) {
  return serve([&] {
    tombola_sampler*& made = cleared("sampler", sampler);
    SamplerOptions ours = read_options(options);
    made = new tombola_sampler{
        must(Sampler::create(required("runtime", runtime).runtime, std::move(ours)))};
  });
}

void tombola_sampler_destroy(tombola_sampler* sampler) { delete sampler; }

tombola_code tombola_sampler_open(tombola_sampler* sampler, const tombola_request* request,
                                  tombola_admission* admission) {
  return serve([&] {
    Admitting admitting(admission);
    admitting.accept(must(of(sampler).open(admitting.read_request(request))));
  });
}

tombola_code tombola_sampler_close(tombola_sampler* sampler, tombola_sequence sequence) {
  return serve([&] { must(of(sampler).close(SequenceId{sequence})); });
}

tombola_code tombola_sampler_ready(tombola_sampler* sampler, tombola_sequence sequence,
                                   int32_t* ready) {
  return serve([&] { required("ready", ready) = of(sampler).ready(SequenceId{sequence}); });
}

tombola_code tombola_sampler_sample(tombola_sampler* sampler, const tombola_step* step,
                                    tombola_events* events) {
  return serve([&] {
    std::vector<Event>& results = emptied(events);
    must(of(sampler).sample(read_step(sampler, step), results));
  });
}

tombola_code tombola_sampler_post(tombola_sampler* sampler, const tombola_step* step) {
  return serve([&] { must(of(sampler).post(read_step(sampler, step))); });
}

tombola_code tombola_sampler_receive(tombola_sampler* sampler, int64_t timeout_us,
                                     tombola_events* events) {
  return serve([&] {
    std::vector<Event>& results = emptied(events);
    of(sampler).receive(results, read_timeout(timeout_us));
  });
}

tombola_code tombola_sampler_descriptor(tombola_sampler* sampler, int* descriptor) {
  return serve([&] { required("descriptor", descriptor) = of(sampler).descriptor(); });
}

tombola_code tombola_sampler_commit(tombola_sampler* sampler, tombola_sequence sequence,
                                    tombola_token token, tombola_events* events) {
  return serve([&] {
    std::vector<Event>& results = emptied(events);
    results.reserve(1);  // Once the token is committed it is too late to fail.
    results.push_back(must(of(sampler).commit(SequenceId{sequence}, token)));
  });
}

tombola_code tombola_sampler_fork(tombola_sampler* sampler, tombola_sequence sequence,
                                  int32_t sample, tombola_sequence* copy) {
  return serve([&] {
    tombola_sequence& made = required("copy", copy);
    const auto index = sample == TOMBOLA_SAME_SAMPLE ? std::nullopt : std::optional(sample);
    made = static_cast<tombola_sequence>(must(of(sampler).fork(SequenceId{sequence}, index)));
  });
}

tombola_code tombola_sampler_roll_back(tombola_sampler* sampler, tombola_sequence sequence,
                                       int32_t count) {
  return serve([&] { must(of(sampler).roll_back(SequenceId{sequence}, count)); });
}

tombola_code tombola_sampler_score(tombola_sampler* sampler, const tombola_logits* logits,
                                   const tombola_token* tokens, size_t token_count, int32_t top,
                                   tombola_events* events) {
  return serve([&] {
    std::vector<Event>& results = emptied(events);
    must(of(sampler).score(read_logits(logits), list("tokens", tokens, token_count), top, results));
  });
}

tombola_code tombola_sampler_score_request(tombola_sampler* sampler, const tombola_request* request,
                                           const tombola_logits* logits,
                                           const tombola_token* tokens, size_t token_count,
                                           tombola_events* events) {
  return serve([&] {
    std::vector<Event>& results = emptied(events);
    // A failure after the sequence has opened would leave in doubt who owns the context.
    if (read("request", request).processor != nullptr) refuse("processor", "not for scoring");
    tombola_admission unused{.struct_size = sizeof unused};
    must(of(sampler).score_request(Admitting(&unused).read_request(request), read_logits(logits),
                                   list("tokens", tokens, token_count), results));
  });
}

tombola_code tombola_sampler_edit_in_place(tombola_sampler* sampler, const tombola_step* step) {
  return serve([&] { must(of(sampler).edit_in_place(read_step(sampler, step))); });
}

tombola_code tombola_sampler_record(tombola_sampler* sampler, int32_t rows, void* stream) {
  return serve([&] { must(of(sampler).record(rows, stream)); });
}

tombola_code tombola_sampler_snapshot(tombola_sampler* sampler, tombola_sequence sequence,
                                      tombola_buffer** snapshot) {
  return serve([&] {
    tombola_buffer*& made = cleared("snapshot", snapshot);
    const std::vector<std::byte> bytes = must(of(sampler).snapshot(SequenceId{sequence}));
    made = new tombola_buffer{{reinterpret_cast<const char*>(bytes.data()), bytes.size()}};
  });
}

tombola_code tombola_sampler_restore(tombola_sampler* sampler, const void* bytes, size_t size,
                                     const tombola_processor* processor,
                                     tombola_admission* admission) {
  return serve([&] {
    Admitting admitting(admission);
    const auto snapshot = list("bytes", static_cast<const std::byte*>(bytes), size);
    admitting.accept(must(of(sampler).restore(snapshot, admitting.read_processor(processor))));
  });
}
