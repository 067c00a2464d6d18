#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace tombola::bench {

/// What a cell measures.
struct CellKey {
  std::string case_name;
  std::string logits = "confident";
  std::int32_t vocab = 128'256;
  std::string dtype = "f32";
  std::int32_t batch = 1;
};

struct Target {
  std::string text;
  bool met = false;
};

/// One line of a suite's output.
struct Cell {
  CellKey key;
  std::optional<double> ours_us;
  std::string peer;  ///< Its name, version and route; or why there is none.
  std::optional<double> peer_us;
  std::optional<double> floor_us;
  std::optional<Target> target;
  std::string unit = "us";  ///< For the few cells whose figures are not times.
  std::string note;
  std::string error;  ///< Set if an answer was wrong or the cell could not run.
};

/// "12x the peer's speed". A cell that lacks either time has no such target.
std::optional<Target> faster_than_peer(const Cell& cell, double factor);

/// "at most 1.25x our top_k (8.1)".
Target at_most(double ours, double factor, double reference, const std::string& reference_name);

std::string table_header();
std::string table_line(const Cell& cell);
std::string json_line(const std::string& suite, const Cell& cell);

}  // namespace tombola::bench
