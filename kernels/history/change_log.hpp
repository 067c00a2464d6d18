#pragma once

#include <vector>

#include "kernels/history/edit_table.hpp"
#include "kernels/history/growth.hpp"
#include "kernels/history/tokens.hpp"

namespace tombola::kernels {

/// The tokens whose edits a device's copy of a table lacks. While there is no such copy it records
/// nothing. A copy of a log has no device copy.
class ChangeLog {
 public:
  ChangeLog() = default;
  ChangeLog(const ChangeLog& other) : limit_(other.limit_) {}
  ChangeLog(ChangeLog&&) noexcept = default;
  ChangeLog& operator=(const ChangeLog& other) { return *this = ChangeLog(other); }
  ChangeLog& operator=(ChangeLog&&) noexcept = default;
  ~ChangeLog() = default;

  /// Past this many entries the log gives up, and the whole table travels instead.
  void set_limit(std::size_t limit) { limit_ = limit; }

  void note(Token token) {
    if (!has_copy_) return;
    if (tokens_.size() < limit_) {
      push_tightly(tokens_, token);
    } else {
      forget_copy();
    }
  }

  void forget_copy() {
    has_copy_ = false;
    tokens_.clear();
  }

  /// See `History::take_changes`.
  bool take(const EditTable& table, std::vector<EditChange>& changes);

  std::size_t memory_bytes() const { return heap_bytes(tokens_); }

 private:
  bool has_copy_ = false;
  std::size_t limit_ = 0;
  std::vector<Token> tokens_;
};

/// A table with its log: the one way in which the parts of a history write edits.
struct Edits {
  EditTable table;
  ChangeLog log;

  /// Calls `change` on the token's edit, and returns whether that changed it. A placeholder has no
  /// edit.
  template <class Change>
  bool update(Token token, Change change) {
    if (is_placeholder(token)) return false;
    Edit absent;
    Edit* const found = table.find(token);
    Edit& edit = found != nullptr ? *found : absent;
    const Edit before = edit;
    change(edit);
    if (edit == before) return false;
    if (found == nullptr || edit == Edit{}) table.set(token, absent);
    log.note(token);
    return true;
  }

  bool mark(Token token, Edit::Mark mark) {
    return update(token, [mark](Edit& edit) { edit.marks |= mark; });
  }

  void unmark(Token token, Edit::Mark mark) {
    update(token, [mark](Edit& edit) { edit.marks &= ~mark; });
  }
};

}  // namespace tombola::kernels
