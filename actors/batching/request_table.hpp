#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "actors/batching/guarded_model.hpp"
#include "tombola/request.hpp"

namespace tombola::actors {

struct Member;

/// Sequences of one request that join the running batch together: samples, or beams.
struct SequenceGroup {
  std::vector<Member*> members;
  bool beams = false;
  bool running = false;
  /// Its first sample is being fed the prompt, but for the last token, on behalf of the others.
  bool shares_prompt = false;
};

/// How far the model has come with one sequence.
struct Member {
  SequenceId id{};
  SequenceId cache{};  ///< What the model calls it: `id`, until a beam changes its parent.
  std::list<SequenceGroup>::iterator group;
  std::shared_ptr<const std::vector<Token>> prompt;  ///< With any resumed output. Kept until fed.
  Token last_token = 0;
  /// Where the draw in flight will put the next token, until another draw takes the place.
  const Token* device_token = nullptr;

  std::int32_t length = 0;      ///< Tokens that the host knows. 0 for a beam that is not in use.
  std::int32_t max_length = 0;  ///< The token that reaches it is the last.
  std::int32_t fed = 0;         ///< One more than `length` when running ahead.
  std::int32_t reserved = 0;    ///< Not 0 if the model holds anything for it.
  std::int32_t rows_due = 0;    ///< Rows that the model was asked for and that have no event yet.

  bool has_processor = false;
  bool awaits_admission = false;   ///< It gets its first row only once its plan is ready.
  std::int64_t last_batch = 0;     ///< The number of the latest batch that it had a row in.
  std::int64_t refused_batch = 0;  ///< That of the latest for which the model had no room.
};

/// The sequences of a generator, in order of arrival, and the model's caches for them.
class RequestTable {
 public:
  explicit RequestTable(GuardedModel& model) : model_(model) {}

  /// Queues a group. Of beams, only the first is in use.
  void add(std::span<const SequenceId> ids, const Member& pattern, bool beams);

  /// Releases its cache too.
  void remove(Member& member);

  Member* find(SequenceId id);
  Member* any() { return members_.empty() ? nullptr : &members_.begin()->second; }

  std::list<SequenceGroup>& running() { return running_; }
  std::int32_t running_members() const { return running_members_; }

  /// The group that has waited longest, or null; and its start.
  SequenceGroup* next_waiting() { return waiting_.empty() ? nullptr : &waiting_.front(); }
  void start_next_waiting();

  /// False if the model has no room.
  Result<bool> reserve(Member& member, std::int32_t length);

  /// `to` holds nothing before, and as much as `from` has been fed after.
  Status fork(const Member& from, Member& to);

  /// Takes a beam out of use.
  void drop(Member& beam);

 private:
  GuardedModel& model_;
  std::unordered_map<SequenceId, Member> members_;
  std::list<SequenceGroup> waiting_;
  std::list<SequenceGroup> running_;
  std::int32_t running_members_ = 0;
};

}  // namespace tombola::actors
