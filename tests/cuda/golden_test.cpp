#include "actors/system/executor.hpp"
#include "tests/cuda/gpu.hpp"
#include "tests/golden/decode.hpp"
#include "tests/runtime/toy.hpp"

namespace tombola::testing::golden {
namespace {

TEST_CASE("the GPU draws the golden tokens in batches of any size", "[golden]") {
  need_gpu();
  for (std::size_t index = 0; index < models().size(); ++index) {
    const Model& model = models()[index];
    const DeviceArray<std::byte> logits(model.logits);
    const DeviceArray<float> draft_probabilities(model.draft_probabilities);
    const auto loop = must(actors::StepLoop::create(
        actors::make_executor({.workers = 2}),
        {.vocabulary = model.vocabulary, .max_sequences = 512, .cuda_device = 0}));
    for (const std::size_t batch : {1, 8, 30, 80, 320}) {
      CAPTURE(model.vocabulary.size, batch);
      const Path path{logits.data(), draft_probabilities.data(), Memory::device, batch == 30};
      CHECK_THAT(differences(*loop, index, path, batch), Catch::Matchers::Equals(""));
    }
  }
}

}  // namespace
}  // namespace tombola::testing::golden
