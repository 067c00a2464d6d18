#include "tests/runtime/mixed_steps.hpp"

#include <algorithm>
#include <numeric>

#include "actors/step/slot.hpp"
#include "kernels/stages/half.hpp"
#include "protocol/mask.hpp"
#include "tests/runtime/toy.hpp"

namespace tombola::testing {
namespace {

Tokens some_tokens(Random& random, std::int32_t least, std::int32_t most) {
  Tokens tokens(random.integer(least, most));
  for (Token& token : tokens) token = random.integer(0, RowPool::alphabet - 1);
  return tokens;
}

void choose_repeats(Random& random, Params& params) {
  if (random.chance(0.4)) {
    params.repetition_penalty = random.one_of({1.0, 1.3, 0.8});
    params.frequency_penalty = random.one_of({0.0, 0.1, -0.02});
    params.presence_penalty = random.one_of({0.0, 0.7});
    if (random.chance(0.5)) params.repeat_last_n = random.one_of({-1, 1, 3, 20});
  }
  if (random.chance(0.4)) {
    params.dry_multiplier = random.real(0.1, 2);
    params.dry_base = random.one_of({1.0, 1.1, 1.75});
    params.dry_allowed_length = random.integer(1, 3);
    params.dry_penalty_last_n = random.one_of({-1, -1, 4, 30});
    if (random.chance(0.3)) params.dry_sequence_breaker_ids = some_tokens(random, 0, 2);
    if (random.chance(0.4)) params.dry_sequence_breakers = {{"ca", "bba", "d"}};
  }
  if (random.chance(0.1)) params.no_repeat_ngram_size = random.integer(1, 5);
  while (random.chance(0.2)) params.bad_words_ids.push_back(some_tokens(random, 1, 3));
  if (random.chance(0.2)) params.logit_bias = {{1, 1.5}, {2, -2}};
  if (random.chance(0.05)) params.allowed_token_ids = some_tokens(random, 3, 9);
}

void choose_endings(Random& random, Params& params) {
  params.max_tokens = random.integer(12, 150);
  params.min_tokens = random.chance(0.3) ? random.integer(1, 12) : 0;
  if (random.chance(0.1)) params.stop_token_ids = some_tokens(random, 1, 1);
  if (params.min_tokens > 0) params.hold_back_token_ids = some_tokens(random, 0, 2);
  while (random.chance(0.15)) params.stop_sequences.push_back(some_tokens(random, 2, 4));
  if (random.chance(0.15)) params.stop = {"aaba", "c\na"};
  params.ignore_eos = random.chance(0.8);
  params.host_decides_end = random.chance(0.1);
  if (random.chance(0.2)) {
    params.reasoning_start_ids = random.one_of({Tokens{0}, Tokens{1, 2}});
    params.reasoning_end_ids = random.one_of({Tokens{3}, Tokens{4, 4, 5}});
    if (random.chance(0.8)) params.thinking_token_budget = random.integer(0, 6);
    if (random.chance(0.5)) params.repetition_action = RepetitionAction::end_reasoning;
  }
  if (random.chance(0.15) || params.repetition_action == RepetitionAction::end_reasoning) {
    params.repetition_max_pattern_size = random.integer(2, 5);
    params.repetition_min_pattern_size = random.integer(0, 2);
    params.repetition_min_count = random.integer(2, 4);
  }
}

/// Only the stages of a random case.
Params random_stages(Random& random) {
  for (;;) {
    const Case example = random_case(random.bits(), {.min_vocabulary = 20, .max_vocabulary = 60});
    const Params& params = example.params;
    if (example.prompt.empty() && params.logit_bias.empty() && !params.allowed_token_ids &&
        !params.thinking_token_budget) {
      return params;
    }
  }
}

std::string text_of(const Status& status) { return std::string(name(status.code)); }

}  // namespace

RowPool::RowPool(std::int32_t size, DType type, std::int32_t padding)
    : vocabulary{.size = size,
                 .text = {"a", "b", "ab", "c", "\n", "ba", "", "d:"},
                 .end_tokens = {7}},
      dtype(type),
      stride(size + padding),
      bytes(static_cast<std::size_t>(rows) * stride * size_in_bytes(type)) {
  vocabulary.text.resize(size, "x");
  Random random(size);
  for (std::int32_t row = 0; row < rows; ++row) {
    const auto shape = static_cast<Shape>(row % 8 == 7 ? row / 8 + 2 : row % 2);
    std::vector<float> logits = random_logits(random, shape, size);
    const float best = std::ranges::max(logits);
    for (Token token = 0; token < alphabet; ++token) {
      logits[token] = best + static_cast<float>(random.real(-2, token == row % 4 ? 9 : 4));
    }
    if (row == rows - 1) logits[size / 2] = std::numeric_limits<float>::quiet_NaN();
    for (Token token = 0; token < size; ++token) {
      kernels::store_logit(bytes.data(), dtype, std::ptrdiff_t{row} * stride + token,
                           logits[token]);
    }
  }
  for (std::int64_t i = 0; i < std::int64_t{64} * size; ++i) {
    probabilities.push_back(i % size < alphabet ? 0.1F : 0.2F / static_cast<float>(size));
  }
}

Logits RowPool::view(const void* data) const {
  return {.data = data, .rows = rows, .row_stride = stride, .dtype = dtype};
}

Request random_request(Random& random) {
  Request request{.params = random.chance(0.6) ? random_stages(random) : Params{.top_k = 20}};
  Params& params = request.params;
  params.seed = random.bits();
  params.dialect = static_cast<Dialect>(random.chance(0.3) ? random.integer(1, 5) : 0);
  if (random.chance(0.7)) choose_repeats(random, params);
  choose_endings(random, params);
  if (random.chance(0.1)) params.logprob_token_ids = some_tokens(random, 1, 3);
  request.prompt = some_tokens(random, 0, random.chance(0.05) ? 9000 : 40);
  if (!request.prompt.empty() && random.chance(0.1)) request.prompt.rbegin()[0] = -200;
  if (random.chance(0.2)) request.output = some_tokens(random, 1, 10);
  return request;
}

MixedSteps::MixedSteps(const RowPool& pool, actors::StepLoop& cpu, actors::StepLoop& device,
                       const void* device_pool, TestMemory& memory, std::int32_t slots,
                       std::uint64_t seed)
    : pool_(pool),
      cpu_{cpu, std::vector<SequenceId>(slots)},
      device_{device, std::vector<SequenceId>(slots), memory.stream},
      device_pool_(device_pool),
      memory_(memory),
      random_(seed),
      is_over_(slots, true) {}

std::string MixedSteps::run_ahead() {
  if (random_.chance(0.5)) change_one();
  for (std::int32_t steps = random_.integer(4, 7); steps > 0; --steps) {
    replace_some();
    add_step();
  }
  calls_.insert(calls_.end(), checks_.begin(), checks_.end());
  for (const auto& call : calls_) {
    if (std::string difference = call(); !difference.empty()) return difference;
  }
  calls_.clear();
  checks_.clear();
  memory_.clear();
  host_memory_.clear();
  return {};
}

void MixedSteps::on_both(const Call& call) {
  calls_.emplace_back([this, call, expected = call(cpu_)]() -> std::string {
    const std::string got = call(device_);
    return got == expected ? "" : "a call gave " + got + " for " + expected;
  });
}

void MixedSteps::replace_some() {
  std::vector<std::int32_t> leaving;
  std::vector<std::int32_t> joining;
  std::vector<Request> requests;
  for (std::int32_t slot = 0; slot < std::ssize(is_over_); ++slot) {
    if (!random_.chance(is_over_[slot] ? 0.6 : 0.01)) continue;
    leaving.push_back(slot);
    is_over_[slot] = random_.chance(0.05);
    if (is_over_[slot]) continue;
    joining.push_back(slot);
    requests.push_back(random_request(random_));
  }
  on_both([=](Side& side) {
    std::vector<SequenceId> ids;
    ids.reserve(leaving.size());
    for (const std::int32_t slot : leaving) ids.push_back(std::exchange(side.sequences[slot], {}));
    std::erase(ids, SequenceId{});
    must(side.loop.close_batch(ids));
    std::vector<Request> copies = requests;
    std::vector<Result<Admission>> admissions;
    must(side.loop.open_batch(copies, joining, admissions, side.stream));
    for (std::size_t i = 0; i < joining.size(); ++i) {
      side.sequences[joining[i]] = must(admissions[i]).sequence;
    }
    return std::string();
  });
}

/// Calls that make the host catch up with the device.
void MixedSteps::change_one() {
  const std::int32_t slot = random_.integer(0, static_cast<std::int32_t>(is_over_.size()) - 1);
  const std::int32_t count = random_.integer(0, 5);
  const Token token = random_.integer(0, RowPool::alphabet - 1);
  on_both([=](Side& side) {
    const SequenceId id = side.sequences[slot];
    const auto snapshot = side.loop.snapshot(id);
    std::string answers = text_of(snapshot.status());
    // Only the CPU keeps the steering of earlier tokens.
    if (snapshot.ok() && !side.loop.find(id)->sequence.program().has_steering()) {
      answers.append(reinterpret_cast<const char*>(snapshot->data()), snapshot->size());
      answers += text_of(side.loop.roll_back(id, count));
    } else {
      answers += text_of(side.loop.roll_back(id, 0));
    }
    return answers + text_of(side.loop.commit(id, token).status());
  });
}

ArrayData MixedSteps::random_data() {
  ArrayData data{.slots = std::vector<std::int32_t>(is_over_.size()),
                 .on_host = random_.chance(0.3),
                 .wide_tokens = random_.chance(0.5),
                 .wants_logprobs = random_.chance(0.3),
                 .wants_summaries = random_.chance(0.1)};
  std::iota(data.slots.begin(), data.slots.end(), 0);
  for (std::int32_t i = 1; i < std::ssize(data.slots); ++i) {
    std::swap(data.slots[i], data.slots[random_.integer(0, i)]);
  }
  if (random_.chance(0.3))
    data.slots.resize(std::min(random_.one_of<std::size_t>({1, 3, 9, 30}), is_over_.size()));
  for (const std::int32_t slot : data.slots) {
    // Few rows for each sequence, so that it repeats itself.
    data.index.push_back((slot + random_.integer(0, 3)) % (pool_.rows - longest_draft - 1));
    data.skip.push_back(random_.chance(0.03) ? 1 : 0);
  }
  if (random_.chance(0.4)) add_drafts(data);
  if (random_.chance(0.15)) {
    const auto full = static_cast<std::int32_t>(mask_words(pool_.vocabulary.size));
    data.mask_words = random_.one_of({1, full / 2 + 1, full, full + 3});
    data.mask.resize(data.slots.size() * (data.draft_width + 1) * data.mask_words);
    for (std::int32_t& word : data.mask) {
      const std::uint64_t bits = random_.bits();
      word = static_cast<std::int32_t>(bits | bits >> 32);
    }
  }
  if (random_.chance(0.3)) spoil(data);
  return data;
}

void MixedSteps::add_drafts(ArrayData& data) {
  data.draft_width = random_.integer(1, longest_draft);
  const bool is_tree = random_.chance(0.5);
  for (const std::int32_t first_row : data.index) {
    for (std::int32_t node = 0; node < data.draft_width; ++node) {
      const std::int32_t parent = is_tree ? random_.integer(-1, node - 1) : node - 1;
      if (is_tree) data.parents.push_back(parent);
      const Token likely = (first_row + parent + 1) % 4;
      data.drafts.push_back(random_.chance(0.75) ? likely : random_.integer(-1, 7));
    }
  }
}

void MixedSteps::spoil(ArrayData& data) {
  const auto any = [&](auto& items) -> auto& { return items[random_.bits() % items.size()]; };
  const auto slot_count = static_cast<std::int32_t>(is_over_.size());
  any(data.slots) = random_.one_of({-1, -2, slot_count, 1 << 30});
  any(data.index) = random_.one_of({-1, pool_.rows, pool_.rows - 1, pool_.rows - 2, 1 << 30});
  if (!data.drafts.empty()) {
    any(data.drafts) = random_.one_of<std::int64_t>({-2, pool_.vocabulary.size, 1LL << 32});
  }
  if (!data.parents.empty()) any(data.parents) = random_.one_of({-2, longest_draft});
}

void MixedSteps::add_step() {
  const auto data = std::make_shared<const ArrayData>(random_data());
  const std::int32_t size = pool_.vocabulary.size;
  ArrayStep on_cpu = data->put(pool_.view(pool_.bytes.data()), size, host_memory_);
  ArrayStep on_device = data->put(pool_.view(device_pool_), size, memory_);
  const std::size_t nodes = data->drafts.size();
  if (nodes > 0 && data->parents.empty() && std::cmp_less(nodes, pool_.rows)) {
    if (random_.chance(0.5)) {
      on_cpu.draft_logits = pool_.bytes.data();
      on_device.draft_logits = device_pool_;
      on_cpu.draft_dtype = on_device.draft_dtype = pool_.dtype;
      on_cpu.draft_stride = on_device.draft_stride = pool_.stride;
    } else {
      on_cpu.draft_probabilities = pool_.probabilities.data();
      const auto used = std::as_bytes(std::span(pool_.probabilities).first(nodes * size));
      on_device.draft_probabilities = static_cast<const float*>(memory_.put(used, false));
    }
  }
  must(cpu_.loop.step(on_cpu));
  ArrayResults expected = results_of(on_cpu, size, host_memory_);
  expected.clear_unreached();
  for (std::size_t i = 0; i < data->slots.size(); ++i) {
    const EntryStatus status = expected.status[i];
    ++statuses[status];
    tokens += expected.counts[i];
    accepted_drafts += std::max(expected.counts[i] - 1, 0);
    if (status == EntryStatus::ended || status > EntryStatus::no_room) {
      is_over_[data->slots[i]] = true;
    }
  }
  calls_.emplace_back([this, data, on_device] { return device_.loop.step(on_device).message; });
  checks_.emplace_back([this, data, on_device, expected, size]() -> std::string {
    ArrayResults got = results_of(on_device, size, memory_);
    const std::size_t width = data->draft_width + 1;
    for (std::size_t i = 0; i < got.tokens.size(); ++i) {
      const std::size_t entry = i / width;
      if (got.tokens[i] == expected.tokens[i] && got.status[entry] == expected.status[entry])
        continue;
      const auto text = [&](const ArrayResults& results) {
        return std::to_string(results.tokens[i]) + " with status " +
               std::to_string(static_cast<int>(results.status[entry]));
      };
      return "slot " + std::to_string(data->slots[entry]) + " got " + text(got) + " for " +
             text(expected) + ", as token " + std::to_string(i % width) + " of " +
             std::to_string(width);
    }
    got.clear_unreached();
    return got == expected ? "" : "the tokens are right, but another output is not";
  });
}

}  // namespace tombola::testing
