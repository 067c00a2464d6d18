// The targets for the three readers. What a reader accepts is also run.

#include <boost/crc.hpp>
#include <nlohmann/json.hpp>
#include <sstream>

#include "cli/replay/batch.hpp"
#include "cli/replay/replay.hpp"
#include "tests/fuzz/promises.hpp"
#include "tests/fuzz/targets.hpp"
#include "tests/observe/story.hpp"

namespace tombola::fuzz {
namespace {

using namespace testing;

const Runtime& runtime_for(Isa isa) {
  static const Runtime vector = must(Runtime::create({.workers = 0}));
  static const Runtime scalar = must(Runtime::create({.workers = 0, .isa = Isa::scalar}));
  return isa == Isa::scalar ? scalar : vector;
}

Sampler sampler_for(Isa isa) {
  return must(
      Sampler::create(runtime_for(isa), {.vocabulary = story::vocabulary(), .max_sequences = 4}));
}

template <class T>
bool accepted(const Result<T>& result) {
  if (result.ok()) return true;
  expect(result.status().code == Code::invalid_argument, "refused as:", result.status().message);
  expect_plain(result.status().message);
  return false;
}

/// The next few tokens and their text, as far as the sequence goes.
std::string go_on(Sampler& sampler, SequenceId sequence) {
  std::string told;
  for (std::int32_t position = 0; position < 6; ++position) {
    const Event event = draw(sampler, {sequence}, story::logits(position));
    expect(event.status.code != Code::internal_error, "a draw failed:", event.status.message);
    if (!event.token) break;
    expect(*event.token >= 0 && *event.token < story::size, "a token is in the vocabulary");
    expect(is_utf8(event.text), "text is UTF-8");
    told += std::to_string(*event.token) + event.text + ' ';
  }
  return told;
}

/// A few steps of a beam search, which takes its rows together.
bool search(Sampler& sampler, const Admission& admission) {
  std::vector<Row> rows;
  rows.reserve(admission.sequences.size());
  for (const SequenceId beam : admission.sequences) rows.push_back({beam});
  std::vector<Event> events;
  for (std::int32_t position = 0; position < 6; ++position) {
    must(sampler.sample({.logits = logits_of(story::logits(position)), .rows = rows}, events));
    for (const Event& event : events) {
      expect(event.status.code != Code::internal_error, "a beam failed:", event.status.message);
    }
  }
  return true;
}

/// A sequence goes on alike after a move to other kernels, and after a roll-back.
bool exercise(Sampler& sampler, const Admission& admission) {
  for (const std::string& warning : admission.warnings) expect_plain(warning);
  const SequenceId sequence = admission.sequences.back();
  const Result<std::vector<std::byte>> bytes = sampler.snapshot(sequence);
  if (!accepted(bytes)) return search(sampler, admission);  // A beam has none.
  const std::string told = go_on(sampler, sequence);
  Sampler other = sampler_for(Isa::scalar);
  const SequenceId moved = must(other.restore(*bytes)).sequence;
  expect(go_on(other, moved) == told, "a snapshot goes on alike:", told);
  if (other.roll_back(moved, 3).ok()) go_on(other, moved);
  return !told.empty();
}

bool restore(std::string_view bytes) {
  Sampler sampler = sampler_for(Isa::automatic);
  const Result<Admission> admission = sampler.restore(std::as_bytes(std::span(bytes)));
  return accepted(admission) && exercise(sampler, *admission);
}

std::string answer(cli::Line line, Isa isa) {
  line.request.params.seed = line.request.params.seed.value_or(1);
  cli::run_batch(runtime_for(isa), Memory::host, std::array{&line});
  return cli::write_line(line);
}

}  // namespace

bool run_params(std::string_view body) {
  Result<ParsedParams> parsed = parse_params(body);
  if (!accepted(parsed)) return false;
  for (const std::string& warning : parsed->warnings) expect_plain(warning);
  parsed->params.seed = parsed->params.seed.value_or(1);
  Sampler sampler = sampler_for(Isa::automatic);
  const Result<Admission> admission =
      sampler.open({.params = parsed->params, .prompt = {1, 4, 7, 1, 4, 7, 1, 4}});
  return accepted(admission) && exercise(sampler, *admission);
}

bool run_snapshot(std::string_view bytes) {
  restore(bytes);
  // Hardly any change keeps the size and the checksum right, so the bytes get a second chance.
  if (bytes.size() < 24) return false;
  std::string sealed(bytes);
  const auto put = [&](std::size_t offset, std::uint64_t value, std::size_t size) {
    for (std::size_t i = 0; i < size; ++i) sealed[offset + i] = static_cast<char>(value >> 8 * i);
  };
  put(12, sealed.size(), 8);
  boost::crc_32_type crc;
  crc.process_bytes(sealed.data(), sealed.size() - 4);
  put(sealed.size() - 4, crc.checksum(), 4);
  return restore(sealed);
}

bool run_replay(std::string_view file) {
  constexpr std::int64_t most_draws = 64;  // A line may ask for a million, which takes too long.
  for (std::string_view rest = file; !rest.empty();) {
    const std::string_view text = rest.substr(0, rest.find_first_of("\r\n"));
    rest.remove_prefix(std::min(text.size() + 1, rest.size()));
    const cli::Line line = cli::read_line(text);
    if (!line.status.ok()) continue;
    if (std::int64_t{line.steps} * line.request.params.n > most_draws) return false;
    expect(answer(line, Isa::automatic) == answer(line, Isa::scalar), "the kernels agree on", text);
  }

  std::istringstream input{std::string(file)};
  std::stringstream output;
  must(cli::replay(input, output, {.runtime = {.workers = 0}}));
  bool drew = false;
  for (std::string text; std::getline(output, text);) {
    const auto result = nlohmann::json::parse(text);
    expect(result.at("status") != "internal_error", "a line failed:", text);
    if (result.contains("error")) expect_plain(result.at("error").get<std::string>());
    for (const auto& warning : result.at("warnings")) expect_plain(warning.get<std::string>());
    drew |= result.contains("tokens") && !result.at("tokens").empty();
  }
  return drew;
}

}  // namespace tombola::fuzz
