// Tombola drives: the host gives a model, submits requests and reads events.

#include <chrono>
#include <cstdlib>
#include <iostream>
#include <map>
#include <string>
#include <tombola/generator.hpp>
#include <vector>

#include "must.hpp"

using namespace tombola;

constexpr std::int32_t vocabulary_size = 10;

// Counts upwards: the nearer a token is to the successor of the last one, the likelier it is.
class CountingModel final : public Model {
 public:
  Result<Logits> forward(const Batch& batch) override {
    logits_.clear();
    std::int32_t rows = 0;
    for (const Chunk& chunk : batch.chunks) {
      // A real model adds `chunk.tokens` to the KV cache of `chunk.sequence` here.
      if (!chunk.wants_logits) continue;
      const Token next = (chunk.tokens.back() + 1) % vocabulary_size;
      for (Token token = 0; token < vocabulary_size; ++token) {
        logits_.push_back(-static_cast<float>(std::abs(token - next)));
      }
      ++rows;
    }
    return Logits{.data = logits_.data(), .rows = rows};
  }

  void release(SequenceId /*sequence*/) override {}

 private:
  std::vector<float> logits_;
};

void run() {
  CountingModel model;
  const Runtime runtime = must(Runtime::create());
  Generator generator =
      must(Generator::create(runtime, model, {.vocabulary = {.size = vocabulary_size}}));

  std::map<SequenceId, std::string> lines;
  for (const double temperature : {0.0, 0.5, 2.0}) {
    Request request{.params = {.temperature = temperature, .max_tokens = 12}, .prompt = {0}};
    const Admission admission = must(generator.submit(std::move(request)));
    lines[admission.sequence] = temperature == 0 ? "greedy:" : "sampled:";
  }

  std::vector<Event> events;
  while (!lines.empty()) {
    generator.receive(events, std::chrono::seconds(1));
    for (const Event& event : events) {
      must(event.status);
      std::string& line = lines.at(event.sequence);
      if (event.token) line.append(" ").append(std::to_string(*event.token));
      if (event.finish == Finish::none) continue;
      std::cout << line << '\n';
      lines.erase(event.sequence);
    }
  }
}

int main() { return exit_status_of(run); }
