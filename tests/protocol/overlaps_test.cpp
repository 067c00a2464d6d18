// A step's outputs against its inputs and each other. Nothing is read, so all lie in one array.

#include <array>
#include <vector>

#include "protocol/step_checks.hpp"
#include "tests/support/catch.hpp"

namespace tombola {
namespace {

constexpr std::int32_t size = 40;  // Two words of mask.

/// Two rows, the second with a draft of one token. Places are in words of 4 bytes.
struct Layout {
  int logits = 1000;
  int mask = 2000;
  int draft = 3000;
  int draft_probabilities = 4000;
  int first_probabilities = 5000;
  int second_probabilities = 5000 + size;
  int device_tokens = 6000;

  std::string refusal() const {
    std::vector<std::int32_t> memory(7000);
    const auto floats = [&](int place) { return reinterpret_cast<float*>(&memory[place]); };
    const std::array rows{Row{.index = 0, .probabilities = floats(first_probabilities)},
                          Row{.index = 1,
                              .mask = &memory[mask],
                              .draft = {&memory[draft], 1},
                              .draft_probabilities = floats(draft_probabilities),
                              .probabilities = floats(second_probabilities)}};
    const Step step{.logits = {.data = floats(logits), .rows = 9, .memory = Memory::device},
                    .rows = rows,
                    .device_tokens = &memory[device_tokens]};
    return check_step(step, size).message;
  }
};

struct Field {
  std::string name;
  int Layout::*place;
  int words;
};

TEST_CASE("an output may touch any other field at either end, but not share a word with it") {
  const std::vector<Field> fields{{"probabilities", &Layout::first_probabilities, size},
                                  {"probabilities", &Layout::second_probabilities, 2 * size},
                                  {"device_tokens", &Layout::device_tokens, 3},
                                  {"logits", &Layout::logits, 3 * size},
                                  {"mask", &Layout::mask, 4},
                                  {"draft", &Layout::draft, 1},
                                  {"draft_probabilities", &Layout::draft_probabilities, size}};
  for (const Field& output : std::span(fields).first(3)) {
    for (const Field& other : fields) {
      if (&other == &output) continue;
      CAPTURE(output.name, other.name);
      const auto refusal_at = [&](int offset) {
        Layout layout{.second_probabilities = 5500};
        layout.*output.place = layout.*other.place + offset;
        return layout.refusal();
      };
      CHECK(refusal_at(-output.words).empty());
      CHECK(refusal_at(other.words).empty());
      for (const int offset : {1 - output.words, 0, other.words - 1}) {
        const std::string refusal = refusal_at(offset);
        CHECK(refusal.find(output.name) != std::string::npos);
        CHECK(refusal.find(other.name) != std::string::npos);
      }
    }
  }
}

TEST_CASE("inputs may overlap each other") {
  CHECK(Layout{.mask = 1000, .draft = 1000, .draft_probabilities = 1000}.refusal().empty());
}

TEST_CASE("rows that are edited in place overlap neither each other nor a mask") {
  std::vector<std::int32_t> memory(200);
  const auto refusal = [&](int second_row, int mask) {
    const std::array<const void*, 2> pointers{memory.data(), &memory[second_row]};
    const std::array rows{Row{.index = 0, .mask = &memory[mask]}, Row{.index = 1}};
    return check_edit_step({.logits = {.row_pointers = pointers}, .rows = rows}, size).message;
  };
  CHECK(refusal(size, 2 * size).empty());
  CHECK(refusal(0, 2 * size).starts_with("index:"));
  CHECK(refusal(size - 1, 2 * size) == "logits: is written, so it may not overlap another row's");
  CHECK(refusal(size, 2 * size - 1) == "logits: is written, so it may not overlap mask");
}

}  // namespace
}  // namespace tombola
