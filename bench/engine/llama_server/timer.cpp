// Preloaded into llama-server, stock or ours, to time its sampling calls from outside. The totals
// are kept in the file that TOMBOLA_TIMES names, where the benchmark reads them.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <cstdlib>

#include "adapters/llama/server/stock.hpp"

void common_sampler_accept(common_sampler* sampler, llama_token token, bool is_generated);

namespace {

struct Totals {
  std::int64_t draws;
  std::int64_t sampling_ns;  ///< Drawing tokens and accepting them.
  std::int64_t setup_ns;     ///< Making samplers, and giving them their prompts.
};

Totals& totals() {
  static Totals* const mapped = [] {
    const char* const path = std::getenv("TOMBOLA_TIMES");
    const int file = path != nullptr ? open(path, O_RDWR | O_CLOEXEC) : -1;
    void* const memory = mmap(nullptr, sizeof(Totals), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (memory == MAP_FAILED) std::abort();
    close(file);
    return static_cast<Totals*>(memory);
  }();
  return *mapped;
}

class Timed {
 public:
  explicit Timed(std::int64_t& total_ns) : total_ns_(total_ns) {}
  Timed(const Timed&) = delete;
  Timed& operator=(const Timed&) = delete;
  ~Timed() { total_ns_ += std::chrono::nanoseconds(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  std::int64_t& total_ns_;
  Clock::time_point start_ = Clock::now();
};

}  // namespace

using tombola::llama::server::stock;

common_sampler* common_sampler_init(const llama_model* model, common_params_sampling& params) {
  const Timed timed(totals().setup_ns);
  return stock<common_sampler_init>()(model, params);
}

void common_sampler_accept(common_sampler* sampler, llama_token token, bool is_generated) {
  const Timed timed(is_generated ? totals().sampling_ns : totals().setup_ns);
  stock<common_sampler_accept>()(sampler, token, is_generated);
}

llama_token common_sampler_sample(common_sampler* sampler, llama_context* context, int index,
                                  bool grammar_first) {
  // Waiting for the decode, and putting its rows in order, is the same work for both.
  llama_get_logits_ith(context, index);
  ++totals().draws;
  const Timed timed(totals().sampling_ns);
  return stock<common_sampler_sample>()(sampler, context, index, grammar_first);
}
