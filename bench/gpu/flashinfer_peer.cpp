#include <numeric>
#include <utility>

#include "bench/gpu/flashinfer/calls.hpp"
#include "bench/gpu/peer.hpp"

namespace tombola::bench {
namespace {

namespace calls = flashinfer_calls;

template <class T>
void fill(DeviceArray<T>& array, double value) {
  array.repeat(std::vector<T>(array.size(), static_cast<T>(value)));
}

/// Like ours, each lane has its own parameters and seeds in device memory. The lanes share their
/// work space, which so stays in L2 when it fits, as it would in an engine.
class FlashInfer final : public Peer {
 public:
  FlashInfer(Layout layout, cudaStream_t stream) : layout_(layout), stream_(stream) {
    std::vector<std::uint64_t> seeds(seeds_.size());
    std::iota(seeds.begin(), seeds.end(), 1);
    seeds_.repeat(seeds);
  }

  std::string name() const override { return "FlashInfer " TOMBOLA_FLASHINFER_VERSION; }
  DeviceArray<Token>& tokens() override { return tokens_; }

  std::vector<Route> routes(const Params& params, const LaneLogits& logits) override {
    if (layout_.vocabulary % calls::length_multiple != 0) return {};
    logits_ = logits;
    fill(temperatures_, params.temperature);
    fill(top_k_, params.top_k);
    fill(top_p_, params.top_p);
    fill(min_p_, params.min_p);
    if (params.temperature == 0) return greedy_routes();
    if (params.top_k > 0) return top_k_routes(params.top_k);
    if (params.min_p > 0) return {min_p_route()};
    if (params.top_p < 1) return {top_p_route("softmax, top-p rejection")};
    return temperature_routes();
  }

 private:
  struct Selector {
    std::string name;
    std::function<cudaError_t(const calls::Rows&, const calls::Selection&)> select;
  };

  template <class T>
  T* of(const DeviceArray<T>& array, std::int32_t lane) const {
    return array.data() + layout_.first_row(lane);
  }

  calls::Rows rows(void* data, bool bf16 = false) const {
    return {data, bf16, layout_.rows(), layout_.vocabulary, stream_};
  }

  calls::Rows input(std::int32_t lane) const {
    return rows(logits_.of(lane), logits_.dtype == DType::bf16);
  }

  calls::Draw draw(std::int32_t lane) const {
    return {of(seeds_, lane), static_cast<std::uint64_t>(lane) + 1, of(tokens_, lane),
            of(valid_, lane)};
  }

  calls::Slab slab() const { return {slab_weights_.data(), slab_ids_.data(), slab_counts_.data()}; }

  /// FlashInfer's softmax takes only f32.
  calls::Rows softmax(std::int32_t lane) {
    calls::Rows logits = input(lane);
    if (logits.bf16) {
      check(calls::widen(logits, nullptr, widened_.data()), "widening");
      logits = rows(widened_.data());
    }
    check(calls::softmax(logits, of(temperatures_, lane), probabilities_.data()), "softmax");
    return rows(probabilities_.data());
  }

  Route min_p_route() {
    return {"softmax, min-p", [this](std::int32_t lane) {
              check(calls::draw_min_p(softmax(lane), of(min_p_, lane), draw(lane)), "min-p");
            }};
  }

  Route top_p_route(const char* name) {
    return {name, [this](std::int32_t lane) {
              check(calls::draw_top_p(softmax(lane), of(top_p_, lane), draw(lane)), "top-p");
            }};
  }

  std::vector<Route> temperature_routes() {
    const auto plain = [this](std::int32_t lane) {
      check(calls::draw_plain(softmax(lane), draw(lane)), "draw");
    };
    const auto gumbel = [this](std::int32_t lane) {
      check(calls::widen(input(lane), of(temperatures_, lane), widened_.data()), "scaling");
      check(calls::draw_gumbel(rows(widened_.data()), draw(lane)), "Gumbel draw");
    };
    // Only the top-p kernel spreads a row over a cluster, so it may win even with nothing to cut.
    return {
        {"softmax, draw", plain}, {"scale, Gumbel", gumbel}, top_p_route("softmax, top-p of 1")};
  }

  std::vector<Selector> selectors() {
    using calls::Rows;
    using calls::Selection;
    std::vector<Selector> all = {{"CUB top-k",
                                  [this](const Rows& in, const Selection& out) {
                                    return calls::select_cub(in, out, overflow_.data(),
                                                             overflow_.size());
                                  }},
                                 {"radix top-k",
                                  [this](const Rows& in, const Selection& out) {
                                    return calls::select_radix(in, out, radix_state_.data());
                                  }},
                                 {"filtered top-k", calls::select_filtered}};
    // FlashInfer's choice of size was tuned on Blackwell, so all are tried.
    for (const int cluster : {1, 2, 4, 8}) {
      all.push_back({"top-k in clusters of " + std::to_string(cluster),
                     [this, cluster](const Rows& in, const Selection& out) {
                       return calls::select_in_clusters(in, out, cluster, overflow_.data());
                     }});
    }
    return all;
  }

  /// FlashInfer has no argmax.
  std::vector<Route> greedy_routes() {
    std::vector<Route> all;
    for (const Selector& selector : selectors()) {
      all.push_back({selector.name + ", k = 1", [this, selector](std::int32_t lane) {
                       const calls::Selection best{1, selected_values_.data(), of(tokens_, lane)};
                       check(selector.select(input(lane), best), "selecting");
                     }});
    }
    return all;
  }

  std::vector<Route> top_k_routes(int k) {
    std::vector<Route> all;
    const calls::Selection best{k, selected_values_.data(), selected_ids_.data()};
    for (const Selector& selector : selectors()) {
      const auto enqueue = [this, selector, best](std::int32_t lane) {
        const calls::Rows logits = input(lane);
        check(selector.select(logits, best), "selecting");
        check(calls::weigh_selection(logits, best, of(temperatures_, lane), slab()), "weighing");
        check(calls::cake_draw(logits, of(top_p_, lane), slab(), draw(lane)), "Cake's draw");
      };
      all.push_back({selector.name + ", Cake's draw", enqueue});
    }
    const auto cake = [this](std::int32_t lane) {
      check(calls::cake_top_k_top_p(softmax(lane), of(top_k_, lane), of(top_p_, lane), slab(),
                                    draw(lane)),
            "Cake");
    };
    if (calls::cake_is_planned(input(0))) all.push_back({"softmax, Cake", cake});
    return all;
  }

  Layout layout_;
  cudaStream_t stream_;
  LaneLogits logits_;

  DeviceArray<float> temperatures_{layout_.all_rows(), stream_};
  DeviceArray<std::int32_t> top_k_{layout_.all_rows(), stream_};
  DeviceArray<float> top_p_{layout_.all_rows(), stream_};
  DeviceArray<float> min_p_{layout_.all_rows(), stream_};
  DeviceArray<std::uint64_t> seeds_{layout_.all_rows(), stream_};
  DeviceArray<Token> tokens_{layout_.all_rows(), stream_};
  DeviceArray<bool> valid_{layout_.all_rows(), stream_};

  std::size_t rows_ = layout_.rows();
  DeviceArray<float> widened_{layout_.logits_per_lane(), stream_};
  DeviceArray<float> probabilities_{layout_.logits_per_lane(), stream_};
  DeviceArray<std::byte> overflow_{16 * layout_.logits_per_lane(), stream_};
  DeviceArray<std::byte> radix_state_{calls::radix_state_bytes, stream_};
  DeviceArray<float> selected_values_{rows_ * calls::max_selection, stream_};
  DeviceArray<std::int32_t> selected_ids_{rows_ * calls::max_selection, stream_};
  DeviceArray<float> slab_weights_{rows_ * calls::cake_slab_length(), stream_};
  DeviceArray<std::int32_t> slab_ids_{rows_ * calls::cake_slab_length(), stream_};
  DeviceArray<std::int32_t> slab_counts_{rows_, stream_};
};

}  // namespace

std::unique_ptr<Peer> Peer::create(Layout layout, cudaStream_t stream) {
  return std::make_unique<FlashInfer>(layout, stream);
}

}  // namespace tombola::bench
