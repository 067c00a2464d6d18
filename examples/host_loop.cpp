// The host keeps its decode loop: it runs the model, and asks a Sampler for each step's tokens.

#include <iostream>
#include <map>
#include <string>
#include <tombola/sampler.hpp>
#include <tombola/simulated_model.hpp>
#include <vector>

#include "must.hpp"

using namespace tombola;

struct Slot {
  std::vector<Token> input;  // What the model has yet to see: the prompt, then one token at a time.
  std::int32_t position = 0;
  std::string text;
};

void run() {
  const auto model = must(SimulatedModel::create());
  const Runtime runtime = must(Runtime::create());
  Sampler sampler = must(Sampler::create(runtime, {.vocabulary = model->vocabulary()}));

  // Each request has its own parameters. They are read as a client sent them.
  std::map<SequenceId, Slot> slots;
  for (const char* body : {R"({"temperature": 0, "max_tokens": 6})",
                           R"({"top_k": 40, "dry_multiplier": 0.8, "seed": 7, "max_tokens": 9})"}) {
    const std::vector<Token> prompt{11, 12, 13};
    const Admission admission =
        must(sampler.open({.params = must(parse_params(body)).params, .prompt = prompt}));
    slots[admission.sequence] = {.input = prompt};
  }

  std::vector<Event> events;
  while (!slots.empty()) {
    std::vector<Chunk> chunks;
    std::vector<Row> rows;
    for (const auto& [sequence, slot] : slots) {
      chunks.push_back({sequence, slot.position, slot.input, /*wants_logits=*/true});
      rows.push_back({.sequence = sequence, .index = static_cast<std::int32_t>(rows.size())});
    }
    // Penalties and DRY for this step are worked out while the model runs.
    const Logits logits = must(model->forward({chunks}));
    must(sampler.sample({.logits = logits, .rows = rows}, events));

    for (const Event& event : events) {
      must(event.status);
      Slot& slot = slots.at(event.sequence);
      slot.position += static_cast<std::int32_t>(slot.input.size());
      slot.input = {event.token.value()};
      slot.text += event.text;
      if (event.finish == Finish::none) continue;
      std::cout << "finished:" << slot.text << '\n';
      must(sampler.close(event.sequence));
      model->release(event.sequence);
      slots.erase(event.sequence);
    }
  }
}

int main() { return exit_status_of(run); }
