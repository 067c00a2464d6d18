#include "protocol/step_overlaps.hpp"

#include <algorithm>
#include <string>
#include <vector>

#include "protocol/failure.hpp"
#include "protocol/mask.hpp"
#include "protocol/step_checks.hpp"
#include "protocol/step_path.hpp"

namespace tombola {
namespace {

/// The bytes of one field of a step. It is empty if the field is not set.
struct Extent {
  Extent(const char* name, const void* data, std::size_t bytes)
      : field(name),
        begin(reinterpret_cast<std::uintptr_t>(data)),
        end(data == nullptr ? begin : begin + bytes) {}

  bool empty() const { return begin == end; }
  bool overlaps(const Extent& other) const {
    return std::max(begin, other.begin) < std::min(end, other.end);
  }

  const char* field;
  std::uintptr_t begin;
  std::uintptr_t end;
};

class StepExtents {
 public:
  StepExtents(const Step& step, std::int32_t vocabulary_size)
      : step_(step), size_(vocabulary_size) {}

  Extent logits(const Row& row, std::size_t position) const {
    const auto index = static_cast<std::size_t>(row.index) + position;
    return {"logits", row_address(step_.logits, index, size_),
            size_ * size_in_bytes(step_.logits.dtype)};
  }

  Extent mask(const Row& row) const {
    return {"mask", row.mask, (row.draft.size() + 1) * mask_words(size_) * sizeof(*row.mask)};
  }

  Extent probabilities(const Row& row) const {
    return {"probabilities", row.probabilities, (row.draft.size() + 1) * size_ * sizeof(float)};
  }

  Extent device_tokens() const {
    std::size_t positions = 0;
    for (const Row& row : step_.rows) positions += row.draft.size() + 1;
    return {"device_tokens", step_.device_tokens, positions * sizeof(Token)};
  }

  /// Visits all that a draw reads.
  template <class Visit>
  void for_each_input(Visit visit) const {
    for (const Row& row : step_.rows) {
      for (std::size_t at = 0; at <= row.draft.size(); ++at) visit(logits(row, at));
      visit(mask(row));
      if (row.draft.empty()) continue;
      visit(Extent("draft", row.draft.data(), row.draft.size_bytes()));
      visit(Extent("draft_probabilities", row.draft_probabilities,
                   row.draft.size() * size_ * sizeof(float)));
    }
  }

 private:
  const Step& step_;
  std::int32_t size_;
};

/// Compares each output with the other outputs and with each input. Inputs may overlap each other.
Status find_overlap(std::vector<Extent> outputs, const std::vector<Extent>& inputs) {
  const auto refusal = [](const Extent& output, const char* other) {
    return invalid(std::string(output.field) + ": is written, so it may not overlap " + other);
  };
  std::erase_if(outputs, [](const Extent& output) { return output.empty(); });
  std::ranges::sort(outputs, {}, &Extent::begin);
  const auto clash = std::ranges::adjacent_find(outputs, &Extent::overlaps);
  if (clash != outputs.end()) {
    return refusal(clash[0], clash[0].field == clash[1].field ? "another row's" : clash[1].field);
  }
  for (const Extent& input : inputs) {
    const auto next = std::ranges::upper_bound(outputs, input.begin, {}, &Extent::end);
    if (next != outputs.end() && next->overlaps(input)) return refusal(*next, input.field);
  }
  return {};
}

[[gnu::cold, gnu::noinline]] Status find_draw_overlap(const Step& step,
                                                      const StepExtents& extents) {
  std::vector<Extent> outputs{extents.device_tokens()};
  for (const Row& row : step.rows) outputs.push_back(extents.probabilities(row));
  std::vector<Extent> inputs;
  extents.for_each_input([&](const Extent& input) { inputs.push_back(input); });
  return find_overlap(std::move(outputs), inputs);
}

}  // namespace

// Hosts mostly give one array of probabilities, in the order of the rows. It is then enough that
// nothing else lies between its ends, which takes neither a sort nor memory.
TOMBOLA_STEP_PATH Status check_draw_overlaps(const Step& step, std::int32_t vocabulary_size) {
  const StepExtents extents(step, vocabulary_size);
  Extent probabilities("probabilities", nullptr, 0);
  for (const Row& row : step.rows) {
    if (row.probabilities == nullptr) continue;
    const Extent own = extents.probabilities(row);
    if (own.begin < probabilities.end) return find_draw_overlap(step, extents);
    if (probabilities.empty()) probabilities.begin = own.begin;
    probabilities.end = own.end;
  }
  if (probabilities.empty() && step.device_tokens == nullptr) return {};

  const Extent tokens = extents.device_tokens();
  bool suspect = tokens.overlaps(probabilities);
  extents.for_each_input([&](const Extent& input) {
    suspect = suspect || input.overlaps(probabilities) || input.overlaps(tokens);
  });
  return suspect ? find_draw_overlap(step, extents) : Status{};
}

Status check_edit_overlaps(const Step& step, std::int32_t vocabulary_size) {
  const StepExtents extents(step, vocabulary_size);
  std::vector<Extent> rows;
  std::vector<Extent> masks;
  rows.reserve(step.rows.size());
  for (const Row& row : step.rows) {
    rows.push_back(extents.logits(row, 0));
    if (row.mask != nullptr) masks.push_back(extents.mask(row));
  }
  std::ranges::sort(rows, {}, &Extent::begin);
  if (std::ranges::adjacent_find(rows, {}, &Extent::begin) != rows.end()) {
    return invalid("index: two sequences cannot edit the same row in place");
  }
  return find_overlap(std::move(rows), masks);
}

}  // namespace tombola
