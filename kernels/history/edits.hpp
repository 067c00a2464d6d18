#pragma once

#include "kernels/history/edit_table.hpp"
#include "kernels/history/tokens.hpp"

namespace tombola::kernels {

/// A table, with the one way in which the parts of a history write to it.
struct Edits {
  EditTable table;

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
