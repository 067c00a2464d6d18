#include "bench/suite.hpp"

#include <algorithm>
#include <ostream>

namespace tombola::bench {
namespace {

template <class T>
bool allows(const std::vector<T>& list, const T& value) {
  return list.empty() || std::find(list.begin(), list.end(), value) != list.end();
}

}  // namespace

bool Run::wants(const CellKey& key) const {
  const Filter& filter = options_.filter;
  return allows(filter.cases, key.case_name) && allows(filter.logits, key.logits) &&
         allows(filter.dtypes, key.dtype) && allows(filter.batches, key.batch) &&
         allows(filter.vocabs, key.vocab);
}

void Run::cell(const CellKey& key, const std::function<void(Cell&)>& measure) {
  if (!wants(key)) return;
  Cell cell{.key = key};
  try {
    measure(cell);
  } catch (const std::exception& failure) {
    cell = Cell{.key = key, .error = failure.what()};
  }
  if (!cell.error.empty()) ++failures_;
  if (cells_++ == 0 && !options_.json) out_ << table_header() << '\n';
  out_ << (options_.json ? json_line(options_.suite, cell) : table_line(cell)) << '\n'
       << std::flush;
}

std::map<std::string, Suite>& suites() {
  static std::map<std::string, Suite> all;
  return all;
}

bool register_suite(const char* name, Suite suite) noexcept {
  return suites().emplace(name, suite).second;
}

}  // namespace tombola::bench
