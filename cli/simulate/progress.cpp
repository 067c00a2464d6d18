#include "cli/simulate/progress.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>

namespace tombola::cli {
namespace {

constexpr int lane_count = 6;
constexpr int label_columns = 22;
constexpr int bar_columns = 24;
constexpr int least_columns = 76;  // A line that wraps cannot be redrawn.
constexpr double redraw_every_s = 0.05;

int terminal_columns() {
  const char* kind = std::getenv("TERM");
  if (kind == nullptr || std::string_view(kind) == "dumb") return 0;
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col < least_columns) return 0;
  return std::min<int>(size.ws_col, 100);
}

void print_counts(const Tally& tally, std::int32_t requests) {
  std::printf("%4d/%d requests %7" PRId64 " tokens %7.0f tokens/s", tally.finished, requests,
              tally.tokens, tally.tokens_per_s());
}

}  // namespace

Progress::Progress(std::int32_t requests)
    : requests_(requests), columns_(terminal_columns()), lanes_(columns_ > 0 ? lane_count : 0) {}

void Progress::add_text(std::int32_t request, std::string_view case_name, std::string_view text) {
  auto lane = std::ranges::find(lanes_, request, &Lane::request);
  if (lane == lanes_.end()) {
    lane = std::ranges::find(lanes_, -1, &Lane::request);
    if (lane == lanes_.end()) return;
    *lane = {request, case_name};
  }
  lane->text += text;
  const std::size_t room = columns_ - label_columns;
  if (lane->text.size() > room) lane->text.erase(0, lane->text.size() - room);
}

void Progress::end_request(std::int32_t request) {
  const auto lane = std::ranges::find(lanes_, request, &Lane::request);
  if (lane != lanes_.end()) lane->request = -1;
}

void Progress::show(const Tally& tally) {
  if (columns_ > 0) {
    if (tally.finished < requests_ && tally.elapsed_s < drawn_at_s_ + redraw_every_s) return;
    redraw(tally);
  } else {
    const std::int32_t quarters = 4 * tally.finished / requests_;
    if (quarters == quarters_shown_) return;
    quarters_shown_ = quarters;
    std::printf("%6.2f s ", tally.elapsed_s);
    print_counts(tally, requests_);
    std::printf("\n");
  }
  std::fflush(stdout);
}

void Progress::redraw(const Tally& tally) {
  if (drawn_at_s_ >= 0) std::printf("\033[%dA", lane_count + 2);
  drawn_at_s_ = tally.elapsed_s;
  for (const Lane& lane : lanes_) {
    std::printf("  \033[2m%-12s\033[0m %s\033[K\n", std::string(lane.case_name).c_str(),
                lane.text.c_str());
  }
  std::string bar(bar_columns * tally.finished / requests_, '#');
  bar.resize(bar_columns, '.');
  std::printf("\n[%s]", bar.c_str());
  print_counts(tally, requests_);
  std::printf("\033[K\n");
}

}  // namespace tombola::cli
