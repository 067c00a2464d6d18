#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "actors/observe/tracer.hpp"
#include "actors/sequence/beam_search.hpp"
#include "actors/sequence/sequence.hpp"
#include "tombola/step.hpp"

namespace tombola::actors {

/// What a sequence is sent away for.
enum class Chore : std::uint8_t { none, admit, plan, draw, dispose };

/// A row of a step, with what it needs from the step itself, which is gone once `post` returns.
struct RowOrder {
  Row row;
  std::vector<const void*> logits;  ///< One more than there are draft tokens.
  void* stream = nullptr;
  DType dtype = DType::f32;
  Memory memory = Memory::host;
  Memory mask_memory = Memory::host;  ///< Of a device row's whole step.
  bool commit = true;
  bool proposal = false;
  std::uint32_t attempt = 0;
  bool timed = false;  ///< Whether its time says what the next row will take.
};

/// Readings of the clock, which the loop turns into stats when the parcel is back. 0 is never.
struct ChoreTimes {
  std::int64_t offered_ns = 0;
  std::int64_t begun_ns = 0;
  std::int64_t planned_ns = 0;  ///< If a draw had to make its plan first.
  std::int64_t ended_ns = 0;

  /// Without such a plan.
  std::int64_t own_ns() const { return ended_ns - (planned_ns != 0 ? planned_ns : begun_ns); }
};

/// A sequence in the form in which it moves between the loop and the actors. Whoever holds the
/// pointer owns all of it.
struct Parcel {
  struct Admittance {
    std::shared_ptr<const kernels::Lexicon> lexicon;
    Request request;
    std::uint64_t seed = 0;
    Progress progress;  ///< Empty unless it comes from a snapshot.
  };

  /// There is always room to report one failure.
  Parcel() { events.reserve(1); }

  std::int32_t slot = 0;
  Chore chore = Chore::none;
  Sequence sequence;

  std::unique_ptr<Admittance> admittance;
  /// The request's other samples, at admission; or its other beams, with `search`, for a step.
  std::vector<std::unique_ptr<Parcel>> siblings;
  std::unique_ptr<BeamSearch> search;

  RowOrder order;
  std::vector<Event> events;  ///< Of the row.
  ChoreTimes times;
};

/// Does the parcel's chore on this thread. A failure stays within the parcel.
void run_chore(Parcel& parcel, bool scalar, Tracer& tracer) noexcept;

/// Part `link` of the parcel's row: the check of a draft token, or the draw after the last of them.
kernels::DrawInput link_input(const Parcel& parcel, std::size_t link);

/// The host's own mask for that part, if there is one.
const std::int32_t* link_mask(const Parcel& parcel, std::size_t link);

/// Turns a result into an event, and commits its token if the row says so. Returns whether the next
/// part of the row counts.
bool take_result(Parcel& parcel, const kernels::DrawResult& result, const TokenLogprob* top);

/// Ends the row with an error, and leaves the sequence as it is.
void refuse_row(Parcel& parcel, Status status) noexcept;

/// Ends the row and the sequence with an error.
void fail_row(Parcel& parcel, Status status) noexcept;

Status status_of_draw(Code code);
Logprobs logprobs_of(const kernels::DrawResult& result, const TokenLogprob* top);

}  // namespace tombola::actors
