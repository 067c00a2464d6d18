#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <map>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "bench/cell.hpp"
#include "tombola/status.hpp"

namespace tombola::bench {

/// An empty list allows everything.
struct Filter {
  std::vector<std::string> cases;
  std::vector<std::string> logits;
  std::vector<std::string> dtypes;
  std::vector<std::int32_t> batches;
  std::vector<std::int32_t> vocabs;
};

struct RunOptions {
  std::string suite;
  bool json = false;
  bool quick = false;
  std::string isa = "auto";
  Filter filter;
};

/// One run of a suite: which cells are wanted, and where they are printed.
class Run {
 public:
  Run(RunOptions options, std::ostream& out) : options_(std::move(options)), out_(out) {}

  /// If set, the suite leaves out the cells that have no target, and takes fewer samples.
  bool quick() const { return options_.quick; }

  /// The instruction set that the `cpu` suite is to use.
  const std::string& isa() const { return options_.isa; }

  bool wants(const CellKey& key) const;

  /// If the cell is wanted, has `measure` fill it in, and prints it at once. An exception fails
  /// this cell alone.
  void cell(const CellKey& key, const std::function<void(Cell&)>& measure);

  int cells() const { return cells_; }
  int failures() const { return failures_; }

 private:
  RunOptions options_;
  std::ostream& out_;
  int cells_ = 0;
  int failures_ = 0;
};

/// A suite throws if it cannot run at all.
using Suite = void (*)(Run&);

std::map<std::string, Suite>& suites();

/// `const bool registered = register_suite("name", run);` at namespace scope adds a suite.
bool register_suite(const char* name, Suite suite) noexcept;

/// These fail the current cell.
inline void require(bool condition, const std::string& otherwise) {
  if (!condition) throw std::runtime_error(otherwise);
}

inline void require(const Status& status) { require(status.ok(), status.message); }

template <class T>
T value_of(Result<T> result) {
  require(result.status());
  return *std::move(result);
}

}  // namespace tombola::bench
