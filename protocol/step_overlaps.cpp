#include "protocol/step_overlaps.hpp"

#include <algorithm>
#include <array>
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

  /// The arrays of a row that a draw writes.
  std::array<Extent, 4> outputs(const Row& row) const {
    const std::size_t bytes = (row.draft.size() + 1) * sizeof(float);
    return {{{"probabilities", row.probabilities, bytes * size_},
             {"processed_logprob", row.processed_logprob, bytes},
             {"entropy", row.entropy, bytes},
             {"sampling_mask", row.sampling_mask, bytes * mask_words(size_)}}};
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
  for (const Row& row : step.rows) {
    for (const Extent& output : extents.outputs(row)) outputs.push_back(output);
  }
  std::vector<Extent> inputs;
  extents.for_each_input([&](const Extent& input) { inputs.push_back(input); });
  return find_overlap(std::move(outputs), inputs);
}

// Hosts mostly give one array for each output, in the order of the rows. It is then enough that
// nothing else lies between its ends, which takes neither a sort nor memory.
[[gnu::noinline]] Status check_outputs(const Step& step, const StepExtents& extents) {
  auto arrays = extents.outputs({});
  for (const Row& row : step.rows) {
    const auto own = extents.outputs(row);
    for (std::size_t i = 0; i < own.size(); ++i) {
      if (own[i].empty()) continue;
      if (own[i].begin < arrays[i].end) return find_draw_overlap(step, extents);
      if (arrays[i].empty()) arrays[i].begin = own[i].begin;
      arrays[i].end = own[i].end;
    }
  }
  const auto count_overlapping = [&](const Extent& other) {
    return std::ranges::count_if(arrays,
                                 [&](const Extent& array) { return array.overlaps(other); });
  };
  const Extent tokens = extents.device_tokens();
  bool suspect = count_overlapping(tokens) > 0;
  for (const Extent& array : arrays) suspect = suspect || count_overlapping(array) > 1;
  extents.for_each_input([&](const Extent& input) {
    suspect = suspect || count_overlapping(input) > 0 || input.overlaps(tokens);
  });
  return suspect ? find_draw_overlap(step, extents) : Status{};
}

}  // namespace

TOMBOLA_STEP_PATH Status check_draw_overlaps(const Step& step, std::int32_t vocabulary_size) {
  const auto has_outputs = [](const Row& row) {
    return row.probabilities != nullptr || row.processed_logprob != nullptr ||
           row.entropy != nullptr || row.sampling_mask != nullptr;
  };
  if (step.device_tokens == nullptr && std::ranges::none_of(step.rows, has_outputs)) return {};
  return check_outputs(step, StepExtents(step, vocabulary_size));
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
