#include "kernels/sequence/snapshot.hpp"

#include <algorithm>
#include <boost/crc.hpp>
#include <cmath>

#include "kernels/sequence/wire.hpp"
#include "protocol/parameters.hpp"

namespace tombola::kernels {
namespace {

using Bytes = std::span<const std::byte>;
using wire::refuse;

constexpr std::string_view magic = "TOMBSNAP";
constexpr std::uint32_t version = 1;
constexpr std::size_t size_offset = magic.size() + sizeof version;
constexpr std::size_t header_bytes = size_offset + sizeof(std::uint64_t);
constexpr std::size_t crc_bytes = sizeof(std::uint32_t);

/// The records other than the parameters. A name that has been released keeps its type and its
/// meaning for ever. A record that is added must mean, when it is absent, what earlier releases
/// did.
template <class MaybeConstSnapshot, class Visit>
void for_each_record(MaybeConstSnapshot& snapshot, Visit visit) {
  visit("vocabulary.size", snapshot.vocabulary.size);
  visit("vocabulary.end_tokens", snapshot.vocabulary.end_tokens);
  visit("vocabulary.text_crc", snapshot.vocabulary.text_crc);
  visit("prompt", snapshot.request.prompt);
  visit("output", snapshot.request.output);
  visit("sample", snapshot.request.sample);
  visit("steering", snapshot.request.steering);
  visit("earlier_steering", snapshot.progress.earlier_steering);
  visit("drawn", snapshot.progress.drawn);
  visit("end_reported", snapshot.progress.end_reported);
  visit("has_processor", snapshot.has_processor);
}

std::uint32_t crc_of(Bytes bytes) {
  boost::crc_32_type crc;
  crc.process_bytes(bytes.data(), bytes.size());
  return crc.checksum();
}

template <class T>
void put_record(wire::Writer& out, std::string_view name, const T& value) {
  out.put_all(name, std::uint32_t{0});
  const std::size_t start = out.bytes.size();
  out.put(value);
  out.put_at(start - sizeof(std::uint32_t), static_cast<std::uint32_t>(out.bytes.size() - start));
}

template <class T>
void put_record(wire::Writer& out, std::string_view name, const std::optional<T>& value) {
  if (value) put_record(out, name, *value);
}

/// The version is read first, since a later one may have another frame.
Bytes records_of(Bytes bytes) {
  const Bytes expected = std::as_bytes(std::span(magic));
  const std::size_t common = std::min(bytes.size(), expected.size());
  if (!std::ranges::equal(bytes.first(common), expected.first(common))) {
    refuse("not a Tombola snapshot");
  }
  const std::string have = "truncated: it has " + std::to_string(bytes.size());
  if (bytes.size() < header_bytes + crc_bytes) refuse(have + " bytes");

  wire::Reader header(bytes.subspan(magic.size()), "the header");
  const auto its_version = header.read<std::uint32_t>();
  header.require(its_version > 0);
  if (its_version > version) {
    refuse("made by a newer release: its format is version " + std::to_string(its_version) +
           ", and this release reads up to " + std::to_string(version));
  }
  const auto size = header.read<std::uint64_t>();
  if (bytes.size() < size) refuse(have + " of " + std::to_string(size) + " bytes");
  if (bytes.size() > size) refuse("damaged: it is longer than its header says");

  if (size > limits::max_snapshot_bytes) {
    throw Failure(past_limit("snapshot: it", "max_snapshot_bytes", limits::max_snapshot_bytes));
  }

  const Bytes covered = bytes.first(bytes.size() - crc_bytes);
  wire::Reader trailer(bytes.last(crc_bytes), "the checksum");
  if (trailer.read<std::uint32_t>() != crc_of(covered)) refuse("damaged: its checksum is wrong");
  return covered.subspan(header_bytes);
}

[[noreturn]] void refuse_unknown(std::string_view name) {
  constexpr std::size_t longest_shown = 64;
  std::string shown(name.substr(0, longest_shown));
  std::ranges::replace_if(
      shown, [](char letter) { return letter < ' ' || letter > '~'; }, '?');
  refuse("made by a newer release: it has the unknown record " + shown);
}

bool is_finite(const Steering& steering) {
  return std::isfinite(steering.mirostat_mu) && std::isfinite(steering.adaptive_mean);
}

Status check_vocabulary(const VocabularyPrint& its, const VocabularyPrint& ours) {
  const std::string other = "snapshot: made for another vocabulary: ";
  if (its.size != ours.size) {
    return invalid(other + "it has " + std::to_string(its.size) + " tokens, not " +
                   std::to_string(ours.size));
  }
  if (its.end_tokens != ours.end_tokens) return invalid(other + "the end_tokens differ");
  if (its.text_crc != ours.text_crc) return invalid(other + "the text differs");
  return {};
}

}  // namespace

VocabularyPrint print_of(const Vocabulary& vocabulary) {
  VocabularyPrint print{.size = vocabulary.size, .end_tokens = vocabulary.end_tokens};
  std::vector<Token>& ends = print.end_tokens;
  std::ranges::sort(ends);
  ends.erase(std::unique(ends.begin(), ends.end()), ends.end());
  if (!vocabulary.text.empty()) {
    wire::Writer text;
    text.put(vocabulary.text);
    print.text_crc = crc_of(text.bytes);
  }
  return print;
}

std::vector<std::byte> encode(const Snapshot& snapshot) {
  wire::Writer out;
  for (const char letter : magic) out.bytes.push_back(static_cast<std::byte>(letter));
  out.put_all(version, std::uint64_t{0});
  for_each_record(snapshot,
                  [&](std::string_view name, const auto& value) { put_record(out, name, value); });
  const Params& params = snapshot.request.params;
  for (const Parameter& parameter : parameters()) {
    if (parameter.is_default(params)) continue;
    parameter.visit([&](const auto& value) { put_record(out, parameter.name, value); }, params);
  }
  out.put_at(size_offset, std::uint64_t{out.bytes.size() + crc_bytes});
  out.put(crc_of(out.bytes));
  return std::move(out.bytes);
}

Result<Snapshot> decode(Bytes bytes) {
  return guarded([&]() -> Result<Snapshot> {
    Snapshot snapshot;
    std::vector<std::string_view> seen;
    for (wire::Reader records(records_of(bytes), "the list of records"); !records.done();) {
      const std::string_view name = records.text();
      wire::Reader record(records.block(), name);
      records.require(std::ranges::find(seen, name) == seen.end());
      seen.push_back(name);
      bool known = false;
      for_each_record(snapshot, [&](std::string_view candidate, auto& value) {
        if (candidate != name) return;
        known = true;
        record.get(value);
      });
      if (const Parameter* parameter = parameter_named(name)) {
        parameter->visit([&](auto& value) { record.get(value); }, snapshot.request.params);
      } else if (!known) {
        refuse_unknown(name);
      }
      record.require(record.done());
    }
    return snapshot;
  });
}

Status check_snapshot(const Snapshot& snapshot, const VocabularyPrint& vocabulary) {
  if (Status status = check_vocabulary(snapshot.vocabulary, vocabulary); !status.ok()) {
    return status;
  }
  const Request& request = snapshot.request;
  const Progress& progress = snapshot.progress;
  if (!request.params.seed || request.params.n != 1 || request.params.beam_width != 1) {
    return invalid("snapshot: damaged: it must hold one sequence, and its seed");
  }
  if (progress.earlier_steering.size() > request.output.size() ||
      !std::ranges::all_of(progress.earlier_steering, is_finite) ||
      (progress.drawn && !is_finite(progress.drawn->steering))) {
    return invalid("snapshot: damaged: its steering is impossible");
  }
  if (snapshot.has_processor == (request.processor != nullptr)) return {};
  return invalid(snapshot.has_processor
                     ? "processor: the snapshot's sequence had one, so pass a fresh one"
                     : "processor: the snapshot's sequence had none");
}

}  // namespace tombola::kernels
