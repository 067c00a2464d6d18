#pragma once

#include <string>

#include "bench/suite.hpp"

namespace tombola::bench {

/// `llama_sampler_sample` on a model's logits, with our sampler and with llama.cpp's chain.
void run_drop_in_cases(Run& run, const std::string& model_path, std::int32_t vocabulary_size);

}  // namespace tombola::bench
