#include "tombola/generator.hpp"

#include "runtime/c/values.hpp"

using namespace tombola;
using namespace tombola::c;

namespace {

class CallbackModel final : public Model {
 public:
  explicit CallbackModel(const tombola_model& calls) : calls_(calls) {
    required("model.forward", calls.forward);
  }

  Result<Logits> forward(const Batch& batch) override {
    chunks_.clear();
    for (const Chunk& chunk : batch.chunks) {
      chunks_.push_back({.struct_size = sizeof(tombola_chunk),
                         .sequence = static_cast<tombola_sequence>(chunk.sequence),
                         .tokens = chunk.tokens.data(),
                         .token_count = chunk.tokens.size(),
                         .position = chunk.position,
                         .wants_logits = chunk.wants_logits,
                         .device_token = chunk.device_token});
    }
    pointers_.clear();
    for (const tombola_chunk& chunk : chunks_) pointers_.push_back(&chunk);

    // A model built with a newer header writes a longer struct, and must find room for it.
    struct {
      tombola_logits logits;
      std::byte newer_fields[256];
    } room{.logits = {.struct_size = sizeof room}};
    Status status = call_back("forward", calls_.forward, calls_.context, pointers_.data(),
                              pointers_.size(), &room.logits);
    if (!status.ok()) return status;
    return guarded([&]() -> Result<Logits> { return read_logits(&room.logits); });
  }

  void release(SequenceId sequence) override {
    if (calls_.release != nullptr) calls_.release(calls_.context, id(sequence));
  }

  bool reserve(SequenceId sequence, std::int32_t length) override {
    if (calls_.reserve == nullptr) return true;
    Status status = call_back("reserve", calls_.reserve, calls_.context, id(sequence), length);
    if (status.code == Code::busy) return false;
    must(std::move(status));
    return true;
  }

  Status fork(SequenceId from, SequenceId to) override {
    if (calls_.fork == nullptr) return Model::fork(from, to);
    return call_back("fork", calls_.fork, calls_.context, id(from), id(to));
  }

  Token* device_tokens(std::int32_t count) override {
    return calls_.device_tokens == nullptr ? nullptr : calls_.device_tokens(calls_.context, count);
  }

  bool keeps_previous_logits() const override { return calls_.keeps_previous_logits != 0; }

 private:
  static tombola_sequence id(SequenceId sequence) {
    return static_cast<tombola_sequence>(sequence);
  }

  tombola_model calls_;
  std::vector<tombola_chunk> chunks_;
  std::vector<const tombola_chunk*> pointers_;
};

GeneratorOptions read_options(const tombola_generator_options* theirs) {
  const tombola_generator_options given = read("options", theirs);
  GeneratorOptions options{.vocabulary = read_vocabulary(given.vocabulary),
                           .cuda_device = read_device(given.use_cuda, given.cuda_device),
                           .own_thread = given.on_caller_thread == 0,
                           .half_batches = given.half_batches != 0,
                           .prompt_placeholders = given.prompt_placeholders != 0};
  if (given.max_sequences != 0) options.max_sequences = given.max_sequences;
  if (given.max_batch_sequences != 0) options.max_batch_sequences = given.max_batch_sequences;
  if (given.max_batch_tokens != 0) options.max_batch_tokens = given.max_batch_tokens;
  if (given.max_context_tokens != 0) options.max_context_tokens = given.max_context_tokens;
  if (given.max_unread_events != 0) options.max_unread_events = given.max_unread_events;
  return options;
}

}  // namespace

struct tombola_generator {
  Generator generator;
  ForkGuard fork_guard;
};

namespace {

Generator& of(tombola_generator* generator) { return usable("generator", generator).generator; }

}  // namespace

tombola_code tombola_generator_create(const tombola_runtime* runtime, const tombola_model* model,
                                      const tombola_generator_options* options,
                                      tombola_generator** generator) {
  return serve([&] {
    tombola_generator*& made = cleared("generator", generator);
    auto calls = std::make_shared<CallbackModel>(read("model", model));
    Generator ours = must(Generator::create(required("runtime", runtime).runtime, std::move(calls),
                                            read_options(options)));
    made = new tombola_generator{std::move(ours)};
  });
}

void tombola_generator_destroy(tombola_generator* generator) { delete generator; }

tombola_code tombola_generator_submit(tombola_generator* generator, const tombola_request* request,
                                      tombola_admission* admission) {
  return serve([&] {
    Admitting admitting(admission);
    admitting.accept(must(of(generator).submit(admitting.read_request(request))));
  });
}

tombola_code tombola_generator_cancel(tombola_generator* generator, tombola_sequence sequence) {
  return serve([&] { must(of(generator).cancel(SequenceId{sequence})); });
}

tombola_code tombola_generator_receive(tombola_generator* generator, int64_t timeout_us,
                                       tombola_events* events) {
  return serve([&] {
    std::vector<Event>& results = emptied(events);
    of(generator).receive(results, read_timeout(timeout_us));
  });
}

tombola_code tombola_generator_descriptor(tombola_generator* generator, int* descriptor) {
  return serve([&] { required("descriptor", descriptor) = of(generator).descriptor(); });
}
