#include "tests/kernels/end_points.hpp"

#include <deque>

#include "kernels/cuda/host/device_backend.hpp"
#include "tests/cuda/gpu.hpp"
#include "tests/cuda/slots.hpp"

namespace tombola::testing {
namespace {

using kernels::DeviceBackend;
using kernels::DeviceRow;

struct Uploaded {
  explicit Uploaded(const EndPointCase& source)
      : origin(source),
        prepared(source.example),
        logits(prepared.bytes),
        draft(source.example.draft) {}

  DeviceRow row(std::int32_t slot, std::uint64_t bits, bool gumbel,
                kernels::SlotUpdates& updates) const {
    DeviceRow row = load_case(prepared, slot, updates);
    row.logits = logits.data();
    row.mask = prepared.row.mask;
    row.input.random = {bits, bits, bits, bits};
    row.input.program.gumbel = gumbel;
    row.input.draft = {draft.data()};
    return row;
  }

  const EndPointCase& origin;
  Prepared prepared;
  DeviceArray<std::byte> logits;
  DeviceArray<float> draft;
};

void check_batches(DeviceBackend& backend, const std::deque<Uploaded>& cases, std::size_t batch,
                   bool gumbel) {
  for (std::size_t first = 0; first < cases.size(); first += batch) {
    const auto count = static_cast<std::int32_t>(std::min(batch, cases.size() - first));
    for (const std::uint64_t bits : end_point_bits) {
      std::vector<DeviceRow> rows(count);
      kernels::SlotUpdates updates;
      for (std::int32_t i = 0; i < count; ++i)
        rows[i] = cases[first + i].row(i, bits, gumbel, updates);
      REQUIRE(backend.update(updates, {}).message.empty());
      const auto ticket = backend.launch({.rows = rows, .dtype = cases[first].prepared.row.dtype});
      REQUIRE(ticket.status().message.empty());
      REQUIRE(backend.wait(*ticket).message.empty());
      for (std::int32_t i = 0; i < count; ++i) {
        const EndPointCase& origin = cases[first + i].origin;
        INFO(origin.label << ", bits " << bits << ", batch " << batch << ", gumbel " << gumbel);
        REQUIRE(backend.result(*ticket, i).code == Code::ok);
        CHECK_FALSE(origin.banned.at(backend.result(*ticket, i).token));
      }
      backend.release(*ticket);
    }
  }
}

TEST_CASE("the GPU draws no banned token with all random bits 0 or all 1", "[end-points]") {
  need_gpu();
  constexpr std::int32_t most_rows = 128;
  for (const std::int32_t size : end_point_sizes) {
    const std::vector<EndPointCase> cases = end_point_cases(size);
    for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
      std::deque<Uploaded> uploaded;
      for (const EndPointCase& one : cases) {
        if (one.example.dtype == dtype) uploaded.emplace_back(one);
      }
      for (const std::int32_t max_cluster : {1, 16}) {
        const auto backend = DeviceBackend::create({.vocabulary_size = size,
                                                    .slots = most_rows,
                                                    .max_rows = most_rows,
                                                    .max_tokens = 1 << 22,
                                                    .max_cluster = max_cluster});
        REQUIRE(backend.status().message.empty());
        for (const std::size_t batch : {1, 12, most_rows}) {
          for (const bool gumbel : {false, true}) check_batches(**backend, uploaded, batch, gumbel);
        }
      }
    }
  }
}

}  // namespace
}  // namespace tombola::testing
