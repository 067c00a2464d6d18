// A program that runs llama.cpp itself, with Tombola in place of the stock sampler chain.
// Usage: example-llama-sampler MODEL.gguf

#include <llama-cpp.h>

#include <iostream>
#include <string>
#include <tombola/llama_samplers.hpp>
#include <vector>

#include "must.hpp"

using namespace tombola;

const char* model_path = nullptr;
constexpr std::int32_t slot_count = 2;
constexpr const char* body = R"({"profile": "llama.cpp", "temperature": 0.3, "top_k": 40,
                                 "dry_multiplier": 0.8, "seed": 7, "max_tokens": 8})";

std::vector<Token> tokenize(const llama_vocab* vocab, const std::string& text) {
  std::vector<Token> tokens(text.size() + 2);
  const auto size = static_cast<std::int32_t>(text.size());
  tokens.resize(llama_tokenize(vocab, text.data(), size, tokens.data(), size + 2, true, false));
  return tokens;
}

void decode(llama_context* context, const llama_batch& batch) {
  if (llama_decode(context, batch) != 0) throw std::runtime_error("llama_decode");
}

// The loop is llama.cpp's usual one. Only the sampler is made differently.
void generate_one(llama_context* context, const llama_vocab* vocab, LlamaSamplers& samplers) {
  std::vector<Token> input = tokenize(vocab, "The capital of France is");
  llama_sampler* sampler = must(samplers.make(must(parse_params(body)).params, input)).sampler;
  llama_sampler* chain = llama_sampler_chain_init(llama_sampler_chain_default_params());
  llama_sampler_chain_add(chain, sampler);
  for (;;) {
    decode(context, llama_batch_get_one(input.data(), static_cast<std::int32_t>(input.size())));
    const llama_token token = llama_sampler_sample(chain, context, -1);
    if (llama_vocab_is_eog(vocab, token)) break;
    std::cout << last_event(sampler)->text;
    input = {token};
  }
  must(last_event(sampler)->status);
  llama_sampler_free(chain);
}

// Adds a token that wants logits to a batch, and returns its index there.
std::int32_t add(llama_batch& batch, Token token, llama_pos position, llama_seq_id sequence) {
  const std::int32_t index = batch.n_tokens++;
  batch.token[index] = token;
  batch.pos[index] = position;
  batch.n_seq_id[index] = 1;
  batch.seq_id[index][0] = sequence;
  batch.logits[index] = 1;
  return index;
}

// A server's slots share each decode, and one call samples them all.
void generate_slots(llama_context* context, const llama_vocab* vocab, LlamaSamplers& samplers) {
  struct Slot {
    llama_seq_id id = 0;
    llama_sampler_ptr sampler;
    std::vector<Token> input;
    llama_pos position = 0;
    std::string text;
  };
  std::vector<Slot> live;
  for (const char* text : {"The capital of Italy is", "One, two, three,"}) {
    const std::vector<Token> prompt = tokenize(vocab, text);
    llama_sampler* sampler = must(samplers.make(must(parse_params(body)).params, prompt)).sampler;
    live.push_back({static_cast<llama_seq_id>(live.size()), llama_sampler_ptr(sampler), prompt});
  }

  llama_batch batch = llama_batch_init(64, 0, 1);
  std::vector<Event> events;
  while (!live.empty()) {
    batch.n_tokens = 0;
    std::vector<LlamaSlot> slots;
    for (Slot& slot : live) {
      std::int32_t index = 0;
      for (const Token token : slot.input) index = add(batch, token, slot.position++, slot.id);
      slots.push_back({slot.sampler.get(), index});
    }
    decode(context, batch);
    must(samplers.sample(context, slots, events));

    for (std::size_t i = 0; i < live.size(); ++i) {
      must(events[i].status);
      live[i].text += events[i].text;
      live[i].input = {events[i].token.value()};
      if (events[i].finish == Finish::none) continue;
      std::cout << "\nslot " << live[i].id << ':' << live[i].text;
      live[i].sampler.reset();
    }
    std::erase_if(live, [](const Slot& slot) { return !slot.sampler; });
  }
  llama_batch_free(batch);
}

void run() {
  llama_log_set([](ggml_log_level, const char*, void*) {}, nullptr);
  ggml_backend_load_all();
  const llama_model_ptr model(llama_model_load_from_file(model_path, llama_model_default_params()));
  if (!model) throw std::runtime_error("the model does not load");
  llama_context_params options = llama_context_default_params();
  options.n_seq_max = slot_count;
  options.n_threads = options.n_threads_batch = 1;
  const llama_context_ptr context(llama_init_from_model(model.get(), options));
  if (!context) throw std::runtime_error("there is no room for a context");
  const llama_vocab* vocab = llama_model_get_vocab(model.get());

  LlamaSamplers samplers = must(LlamaSamplers::create(must(Runtime::create()), vocab));
  generate_one(context.get(), vocab, samplers);
  llama_memory_clear(llama_get_memory(context.get()), false);
  generate_slots(context.get(), vocab, samplers);
  std::cout << '\n';
}

int main(int count, char** arguments) {
  if (count != 2) {
    std::cerr << "usage: example-llama-sampler MODEL.gguf\n";
    return 2;
  }
  model_path = arguments[1];
  return exit_status_of(run);
}
