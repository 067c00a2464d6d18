#include "runtime/c/sampler.hpp"

using namespace tombola;
using namespace tombola::c;

namespace {

static_assert(sizeof(EntryStatus) == sizeof(int32_t));
static_assert(static_cast<int>(EntryStatus::failed) == TOMBOLA_ENTRY_FAILED);

Integers read_integers(const char* field, const tombola_integers& theirs) {
  return {theirs.data, enumerator(field, theirs.type, IntType::u8),
          enumerator(field, theirs.memory, Memory::device)};
}

ArrayStep read_array_step(const tombola_array_step* theirs) {
  const tombola_array_step given = read("step", theirs);
  return {.logits = read_logits(given.logits),
          .size = narrowed<std::int32_t>("size", given.size),
          .slots = read_integers("slots", given.slots),
          .skip = read_integers("skip", given.skip),
          .index = read_integers("index", given.index),
          .mask = given.mask,
          .mask_words = given.mask_words,
          .mask_memory = enumerator("mask_memory", given.mask_memory, Memory::device),
          .draft_width = given.draft_width,
          .drafts = read_integers("drafts", given.drafts),
          .parents = read_integers("parents", given.parents),
          .draft_probabilities = given.draft_probabilities,
          .draft_logits = given.draft_logits,
          .draft_dtype = enumerator("draft_dtype", given.draft_dtype, DType::bf16),
          .draft_stride = given.draft_stride,
          .tokens = given.tokens,
          .token_type = enumerator("token_type", given.token_type, IntType::i64),
          .counts = given.counts,
          .status = reinterpret_cast<EntryStatus*>(given.status),
          .path = given.path,
          .logprobs = given.logprobs,
          .ranks = given.ranks,
          .top_width = given.top_width,
          .top_tokens = given.top_tokens,
          .top_logprobs = given.top_logprobs,
          .named_width = given.named_width,
          .token_logprobs = given.token_logprobs,
          .processed_logprob = given.processed_logprob,
          .entropy = given.entropy,
          .sampling_mask = given.sampling_mask};
}

/// The requests of a batch that could be read, each with its place in the batch.
struct ReadRequests {
  std::vector<std::size_t> places;
  std::vector<Admitting> admitting;
  std::vector<Request> requests;
  std::vector<std::int32_t> slots;
};

void refuse_request(Event& outcome, Status status) {
  outcome = {.finish = Finish::error, .status = std::move(status)};
}

}  // namespace

tombola_code tombola_sampler_device_bytes(const tombola_sampler_options* options, int64_t* bytes) {
  return serve(
      [&] { required("bytes", bytes) = must(Sampler::device_bytes(read_options(options))); });
}

tombola_code tombola_sampler_open_batch(tombola_sampler* sampler,
                                        const tombola_request* const* requests,
                                        const int32_t* slots, size_t count, void* stream,
                                        tombola_events* outcomes, uint64_t* seeds) {
  return serve([&] {
    std::vector<Event>& results = emptied(outcomes);
    std::vector<Event> events(list("requests", requests, count).size());
    tombola_admission admission{.struct_size = sizeof admission};
    ReadRequests read;
    for (std::size_t i = 0; i < count; ++i) {
      Admitting admitting(&admission);
      Result<Request> request =
          guarded([&] { return Result(admitting.read_request(requests[i])); });
      if (!request.ok()) {
        refuse_request(events[i], request.status());
        continue;
      }
      read.places.push_back(i);
      read.admitting.push_back(std::move(admitting));
      read.requests.push_back(*std::move(request));
      if (slots != nullptr) read.slots.push_back(slots[i]);
    }
    std::vector<Result<Admission>> admissions;
    must(of(sampler).open_batch(read.requests, read.slots, admissions, stream));
    // Sequences are open by now, so the call may no longer fail.
    for (std::size_t i = 0; i < admissions.size(); ++i) {
      Event& event = events[read.places[i]];
      if (!admissions[i].ok()) {
        refuse_request(event, copy_of(admissions[i].status()));
        continue;
      }
      read.admitting[i].accept(*admissions[i]);
      event.sequence = admissions[i]->sequence;
      if (seeds != nullptr) seeds[read.places[i]] = admission.seed;
      serve([&] { event.text = admission.warnings; });
    }
    results.swap(events);
  });
}

tombola_code tombola_sampler_place(tombola_sampler* sampler, tombola_sequence sequence,
                                   int32_t slot, void* stream) {
  return serve([&] { must(of(sampler).place(SequenceId{sequence}, slot, stream)); });
}

tombola_code tombola_sampler_close_batch(tombola_sampler* sampler,
                                         const tombola_sequence* sequences, size_t count) {
  return serve([&] {
    std::vector<SequenceId> ids;
    for (const tombola_sequence id : list("sequences", sequences, count)) {
      ids.push_back(SequenceId{id});
    }
    must(of(sampler).close_batch(ids));
  });
}

tombola_code tombola_sampler_step(tombola_sampler* sampler, const tombola_array_step* step) {
  return serve([&] { must(of(sampler).step(read_array_step(step))); });
}
