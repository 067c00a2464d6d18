#include "kernels/history/change_log.hpp"

#include <algorithm>

namespace tombola::kernels {

bool ChangeLog::take(const EditTable& table, std::vector<EditChange>& changes) {
  if (!has_copy_) {
    table.list(changes);
    has_copy_ = true;
    return true;
  }
  std::ranges::sort(tokens_);
  tokens_.erase(std::unique(tokens_.begin(), tokens_.end()), tokens_.end());
  for (const Token token : tokens_) changes.push_back({token, table.get(token)});
  tokens_.clear();
  return false;
}

}  // namespace tombola::kernels
