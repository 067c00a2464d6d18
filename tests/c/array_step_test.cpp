// Array steps through the C API.

#include <array>
#include <cmath>

#include "tests/c/support.hpp"

namespace tombola::c_test {
namespace {

TEST_CASE("C opens a batch in slots, and takes an array step with a tree") {
  const auto vocabulary = sized<tombola_vocabulary>({.token_count = 4});
  const Handles handles(vocabulary);
  const auto bad = sized<tombola_request>({.params_json = R"({"top_p": "x"})"});
  const auto good = sized<tombola_request>(
      {.params_json =
           R"({"temperature": 0, "presence_penalty": 9, "logprobs": 1, "seed": 5, "x": 1})"});
  const std::array requests{&bad, &good, &good};
  const std::array<int32_t, 3> slots{0, 3, 3};
  std::array<uint64_t, 3> seeds{};
  ok(tombola_sampler_open_batch(handles.sampler, requests.data(), slots.data(), 3, nullptr,
                                handles.events, seeds.data()));
  CHECK(std::string(handles.event(0).message).starts_with("top_p"));
  CHECK(std::string(handles.event(1).text).find('x') != std::string::npos);
  CHECK(std::string(handles.event(2).message).starts_with("slot: 3"));
  CHECK(seeds[1] == 5);
  const tombola_sequence sequence = handles.event(1).sequence;
  ok(tombola_sampler_place(handles.sampler, sequence, 2, nullptr));

  const std::array<float, 12> rows{3, 2, 1, 0, 3, 2, 1, 0, 3, 2, 1, 0};
  const auto logits = sized<tombola_logits>({.data = rows.data(), .row_count = 3});
  const int64_t slot = 2;
  const std::array<int32_t, 2> drafts{3, 0};
  const std::array<int32_t, 2> parents{-1, -1};
  std::array<int64_t, 3> tokens{};
  std::array<int32_t, 3> path{};
  std::array<float, 3> logprobs{};
  int32_t count = 0;
  int32_t status = -1;
  auto step = sized<tombola_array_step>({.logits = &logits,
                                         .size = 1,
                                         .slots = {&slot, TOMBOLA_I64},
                                         .drafts = {drafts.data()},
                                         .parents = {parents.data()},
                                         .draft_width = 2,
                                         .tokens = tokens.data(),
                                         .token_type = TOMBOLA_I64,
                                         .counts = &count,
                                         .status = &status,
                                         .path = path.data(),
                                         .logprobs = logprobs.data()});
  ok(tombola_sampler_step(handles.sampler, &step));
  CHECK((count == 2 && status == TOMBOLA_ENTRY_OK));
  CHECK(tokens == std::array<int64_t, 3>{0, 1, -1});
  CHECK(path == std::array{0, 2, -1});
  CHECK(std::abs(logprobs[0] - logprobs[2] - 1) < 1e-6);

  ok(tombola_sampler_close_batch(handles.sampler, &sequence, 1));
  ok(tombola_sampler_step(handles.sampler, &step));
  CHECK(status == TOMBOLA_ENTRY_NO_SEQUENCE);
  step.slots.type = 7;
  refused(tombola_sampler_step(handles.sampler, &step), "slots");

  int64_t bytes = 0;
  const auto options =
      sized<tombola_sampler_options>({.vocabulary = &vocabulary, .max_device_tokens = 1 << 28});
  ok(tombola_sampler_device_bytes(&options, &bytes));
  CHECK(bytes >> 30 == 1);
}

}  // namespace
}  // namespace tombola::c_test
