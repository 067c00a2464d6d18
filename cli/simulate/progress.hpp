#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "cli/simulate/tally.hpp"

namespace tombola::cli {

/// Shows a simulation as it runs: on a terminal a bar and a few requests' text, redrawn in place,
/// and otherwise a line for each quarter of the requests.
class Progress {
 public:
  explicit Progress(std::int32_t requests);

  void add_text(std::int32_t request, std::string_view case_name, std::string_view text);
  void end_request(std::int32_t request);
  void show(const Tally& tally);

 private:
  struct Lane {
    std::int32_t request = -1;  ///< Negative if it is free.
    std::string_view case_name;
    std::string text;
  };

  void redraw(const Tally& tally);

  std::int32_t requests_;
  int columns_;  ///< 0 if standard output is no terminal.
  std::vector<Lane> lanes_;
  double drawn_at_s_ = -1;
  std::int32_t quarters_shown_ = 0;
};

}  // namespace tombola::cli
