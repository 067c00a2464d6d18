// Device time for a batch, from logits to tokens, in a replayed CUDA graph.

#include <map>
#include <optional>
#include <tuple>

#include "bench/gpu/rig.hpp"
#include "bench/gpu/targets.hpp"
#include "bench/suite.hpp"
#include "bench/workloads.hpp"

namespace tombola::bench {
namespace {

/// Every combination of these is a cell.
struct Block {
  std::vector<std::string> cases;
  std::vector<Shape> shapes;
  std::vector<DType> dtypes = {DType::f32, DType::bf16};
};

class GpuSuite {
 public:
  explicit GpuSuite(Run& run) : run_(run) {}

  /// Setting a layout up is slow, so its cells run together.
  void measure(Layout layout, const std::vector<Block>& blocks) {
    std::optional<Rig> rig;
    for (const Block& block : blocks) {
      for (const std::string& case_name : block.cases) {
        for (const Shape shape : block.shapes) {
          for (const DType dtype : block.dtypes) {
            const CellKey key{case_name, name(shape), layout.vocabulary, name(dtype), layout.batch};
            run_.cell(key, [&](Cell& cell) {
              if (!rig) rig.emplace(runtime_, layout, stream_.get(), stopwatch_);
              rig->measure(cell, pool({shape, layout.vocabulary}, dtype),
                           {.warm_up = 1, .timed = run_.quick() ? 7 : 15});
              judge(cell);
            });
          }
        }
      }
    }
  }

 private:
  RowPool& pool(RowKind kind, DType dtype) {
    return pools_.try_emplace({kind.shape, kind.vocabulary, dtype}, kind, dtype).first->second;
  }

  void judge(Cell& cell) {
    cell.target = gpu_target(cell, measured_);
    if (is_slower_than_f32(cell, measured_)) {
      cell.note += cell.note.empty() ? "slower than f32" : "; slower than f32";
    }
    measured_.push_back(cell);
  }

  Run& run_;
  Stream stream_ = make_stream();
  Stopwatch stopwatch_{stream_.get()};
  Runtime runtime_ = value_of(Runtime::create());
  std::map<std::tuple<Shape, std::int32_t, DType>, RowPool> pools_;
  std::vector<Cell> measured_;
};

void run_gpu(Run& run) {
  const std::vector<Shape> targeted = {Shape::confident, Shape::unsure};
  const std::vector<RowKind> untargeted = untargeted_kinds();
  GpuSuite suite(run);

  for (const std::int32_t batch : {1, 8, 64, 256}) {
    std::vector<std::string> cases = common_cases();
    if (run.quick() && batch != 256) std::erase(cases, "greedy");
    suite.measure({standard_vocabulary, batch}, {{cases, targeted}, {{"mixed"}, targeted}});
  }
  if (run.quick()) return;

  const std::vector<std::string> plain = {"greedy", "temperature", "top_k", "top_p", "min_p"};
  for (const std::int32_t batch : {1, 256}) {
    std::map<std::int32_t, std::vector<Block>> blocks;
    blocks[standard_vocabulary] = {{rare_cases(), targeted, {DType::f32}},
                                   {{"logprobs"}, targeted}};
    for (const RowKind kind : untargeted) blocks[kind.vocabulary].push_back({plain, {kind.shape}});
    for (const auto& [vocabulary, list] : blocks) suite.measure({vocabulary, batch}, list);
  }
  for (const std::int32_t batch : {1, 64}) {
    suite.measure({standard_vocabulary, batch, /*drafts=*/4}, {{{"verify"}, {Shape::confident}}});
  }
}

const bool registered = register_suite("gpu", run_gpu);

}  // namespace
}  // namespace tombola::bench
