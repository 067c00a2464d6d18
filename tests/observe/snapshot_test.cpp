#include "kernels/sequence/snapshot.hpp"

#include <unistd.h>

#include <boost/crc.hpp>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "tests/observe/story.hpp"
#include "tests/support/catch.hpp"

namespace tombola::testing {
namespace {

using Bytes = std::vector<std::byte>;

const Tokens prompt = {1, 4, 7, 1, 4, 7, 1, 4};

std::string contents(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

Bytes bytes_of(std::string_view text) {
  const auto bytes = std::as_bytes(std::span(text));
  return {bytes.begin(), bytes.end()};
}

std::string version_1() { return contents(TOMBOLA_TEST_DATA "/snapshot_v1.bin"); }

std::string little_endian(std::uint64_t value, int bytes) {
  std::string text;
  for (int i = 0; i < bytes; ++i) text += static_cast<char>(value >> (8 * i));
  return text;
}

/// Gives altered records a right size and checksum, by the manual's description.
Bytes resealed(std::string snapshot) {
  snapshot.replace(12, 8, little_endian(snapshot.size(), 8));
  snapshot.resize(snapshot.size() - 4);
  boost::crc_32_type crc;
  crc.process_bytes(snapshot.data(), snapshot.size());
  return bytes_of(snapshot + little_endian(crc.checksum(), 4));
}

void check_refusal(const Status& status, const std::string& words) {
  INFO(status.message << " should say " << words);
  CHECK(status.code == Code::invalid_argument);
  CHECK(status.message.find(words) != std::string::npos);
}

std::vector<Params> settings() {
  std::vector<Params> all = {{},
                             {.mirostat = 1, .mirostat_tau = 3},
                             {.temperature = 0, .mirostat = 2},
                             {.adaptive_target = 0.1, .adaptive_decay = 0.5},
                             {.frequency_penalty = 0.4, .repeat_last_n = 5, .dry_multiplier = 2},
                             {.stop = {"abz", "c\xC3\xA9", "dd"}},
                             {.n = 3},
                             story::version_1_params()};
  for (Params& params : all) {
    params.max_tokens = 24;
    params.seed = 7;
  }
  all.front().seed.reset();
  return all;
}

TEST_CASE("a sequence that moves after every token tells the same story, and can roll back") {
  Sampler home = make_sampler(story::vocabulary(), 2);
  Sampler away = make_sampler(story::vocabulary(), 0);
  for (const Params& params : settings()) {
    const Admission admission = must(home.open({.params = params, .prompt = prompt, .sample = 5}));
    const SequenceId original = admission.sequences.back();
    Bytes bytes = must(home.snapshot(original));
    const std::string expected = story::tell(home, original, 0);
    const auto length = static_cast<std::int32_t>(std::ranges::count(expected, '\n'));

    std::string told;
    for (std::int32_t position = 0; position < length; ++position) {
      const Admission moved = must(away.restore(bytes));
      REQUIRE(moved.sequences.size() == 1);
      REQUIRE(moved.seed == admission.seed);
      told += story::tell(away, moved.sequence, position, position + 1);
      bytes = must(away.snapshot(moved.sequence));
      must(away.close(moved.sequence));
    }
    CHECK(told == expected);
    CHECK(bytes == must(home.snapshot(original)));

    const SequenceId ended = must(away.restore(bytes)).sequence;
    check_refusal(draw(away, {ended}, story::logits(0)).status, "has ended");
    must(away.roll_back(ended, length));
    CHECK(story::tell(away, ended, 0) == expected);
  }
}

TEST_CASE("a draw that is committed after the move still steers mirostat") {
  Sampler sampler = make_sampler(story::vocabulary(), 0);
  const SequenceId original =
      open(sampler, {.params = story::version_1_params(), .prompt = prompt});
  const Token token = *draw(sampler, {original}, story::logits(0), {.commit = false}).token;
  const SequenceId moved = must(sampler.restore(must(sampler.snapshot(original)))).sequence;
  for (const SequenceId sequence : {original, moved}) must(sampler.commit(sequence, token));
  CHECK(story::tell(sampler, moved, 1) == story::tell(sampler, original, 1));
}

TEST_CASE("another process continues a snapshot") {
  const auto path =
      std::filesystem::temp_directory_path() / ("tombola-" + std::to_string(getpid()));
  Sampler sampler = make_sampler(story::vocabulary(), 0);
  for (const Params& params : settings()) {
    const SequenceId sequence = open(sampler, {.params = params, .prompt = prompt});
    story::tell(sampler, sequence, 0, 2);
    const Bytes bytes = must(sampler.snapshot(sequence));
    const std::string command = "'" TOMBOLA_CONTINUE_SNAPSHOT "' 2 > '" + path.string() + "'";
    FILE* const child = popen(command.c_str(), "w");  // NOLINT(bugprone-command-processor)
    REQUIRE(child != nullptr);
    std::fwrite(bytes.data(), 1, bytes.size(), child);
    CHECK(pclose(child) == 0);
    CHECK(contents(path) == story::tell(sampler, sequence, 2));
  }
  std::filesystem::remove(path);
}

// If this fails, mend the reader. The two files stand for snapshots that users have kept.
TEST_CASE("a snapshot of version 1 continues as it did when it was made") {
  const Bytes bytes = bytes_of(version_1());
  CHECK(must(kernels::decode(bytes)).request.params == story::version_1_params());
  Sampler sampler = make_sampler(story::vocabulary(), 0);
  CHECK(story::tell(sampler, must(sampler.restore(bytes)).sequence, 12) ==
        contents(TOMBOLA_TEST_DATA "/snapshot_v1.txt"));
}

TEST_CASE("a processor is told the output again; beams and failed sequences have no snapshot") {
  Sampler sampler = make_sampler(story::vocabulary(), 2);
  const Params params{.seed = 3, .max_tokens = 20};
  const SequenceId original =
      open(sampler, {.params = params, .processor = std::make_shared<Ascending>(40)});
  story::tell(sampler, original, 0, 3);
  const Bytes bytes = must(sampler.snapshot(original));
  check_refusal(sampler.restore(bytes).status(), "processor: the snapshot's sequence had one");
  const SequenceId moved = must(sampler.restore(bytes, std::make_shared<Ascending>(40))).sequence;
  CHECK(story::tell(sampler, moved, 3) == story::tell(sampler, original, 3));
  check_refusal(sampler.restore(bytes_of(version_1()), std::make_shared<Ascending>(40)).status(),
                "had none");

  check_refusal(sampler.snapshot(open(sampler, {.params = {.beam_width = 2}})).status(), "beam");
  const SequenceId failed = open(sampler, {});
  draw(sampler, {failed}, std::vector<float>(story::size, NAN));
  CHECK(sampler.snapshot(failed).status().code == Code::bad_logits);
  must(sampler.close(failed));
  CHECK(sampler.snapshot(failed).status().code == Code::not_found);
}

TEST_CASE("a snapshot is refused by another vocabulary, and by a full sampler") {
  const Bytes bytes = bytes_of(version_1());
  const auto outcome = [&](const Vocabulary& vocabulary) {
    return make_sampler(vocabulary, 0).restore(bytes).status();
  };
  check_refusal(outcome({.size = 49}), "another vocabulary: it has 48 tokens, not 49");
  check_refusal(outcome({.size = 48}), "the end_tokens differ");
  check_refusal(outcome({.size = 48, .end_tokens = {47, 47}}), "the text differs");
  Vocabulary shifted = story::vocabulary();
  shifted.text[0] += std::exchange(shifted.text[1], "");
  check_refusal(outcome(shifted), "the text differs");

  Sampler small = make_sampler(story::vocabulary(), 0, 1);
  must(small.restore(bytes));
  CHECK(small.restore(bytes).status().code == Code::busy);
}

TEST_CASE("damaged, truncated and newer snapshots are refused") {
  Sampler sampler = make_sampler(story::vocabulary(), 0);
  const std::string good = version_1();
  const auto outcome = [&](const Bytes& bytes) { return sampler.restore(bytes).status(); };
  for (std::size_t i = 0; i < good.size(); ++i) {
    check_refusal(outcome(bytes_of(good.substr(0, i))), "snapshot: truncated");
    std::string flipped = good;
    flipped[i] = static_cast<char>(flipped[i] ^ (1 << (i % 8)));
    check_refusal(outcome(bytes_of(flipped)), i < 20 ? "snapshot: " : "its checksum is wrong");
  }
  check_refusal(outcome(bytes_of("{}")), "not a Tombola snapshot");
  check_refusal(outcome(bytes_of(good + "x")), "longer than its header says");

  const auto after = [&](const std::string& marker, std::size_t skip, const std::string& with) {
    const std::size_t place = good.find(marker) + marker.size() + skip;
    return outcome(resealed(std::string(good).replace(place, with.size(), with)));
  };
  check_refusal(after("TOMBSNAP", 0, "\2"), "newer release: its format is version 2");
  check_refusal(after("xtc_th", 0, "\n"), "newer release: it has the unknown record xtc_th?eshold");
  check_refusal(after("llama", 0, "!"), "newer release: profile has an unknown value");
  check_refusal(after("prompt", 4, "\xFF\xFF\xFF\xFF"), "prompt is malformed");
  check_refusal(after("output", 8, "0"), "snapshot: output has token id 48");
  check_refusal(after("beam_width", 4, "\2"), "must hold one sequence");
  check_refusal(after("earlier_steering", 8, "\xFF\xFF\xFF\xFF"), "steering is impossible");
  check_refusal(after("ignore_eos", 4, "\2"), "ignore_eos is malformed");
  std::string twice = good;
  twice.replace(good.find("min_tokens"), 3, "max");
  check_refusal(outcome(resealed(twice)), "the list of records is malformed");
}

TEST_CASE("whatever a snapshot with a right checksum says, it is refused or it runs") {
  Sampler sampler = make_sampler(story::vocabulary(), 0);
  const std::string good = version_1();
  int accepted = 0;
  for (std::size_t i = 20; i < good.size() - 4; ++i) {
    for (const char value : {'\0', '\x7F', '\xFF'}) {
      std::string changed = good;
      changed[i] = value;
      const Result<Admission> admission = sampler.restore(resealed(changed));
      if (!admission.ok()) {
        REQUIRE(admission.status().code == Code::invalid_argument);
        continue;
      }
      ++accepted;
      REQUIRE(draw(sampler, {admission->sequence}, story::logits(0)).status.code !=
              Code::internal_error);
      must(sampler.close(admission->sequence));
    }
  }
  CHECK(accepted > 100);
}

}  // namespace
}  // namespace tombola::testing
