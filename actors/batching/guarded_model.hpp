#pragma once

#include <exception>

#include "actors/system/executor.hpp"
#include "protocol/failure.hpp"
#include "tombola/model.hpp"

namespace tombola::actors {

/// The host's model, with its exceptions turned into statuses. Nothing here throws.
class GuardedModel {
 public:
  GuardedModel(Model& model, Executor& executor) : model_(model), executor_(executor) {}

  Result<Logits> forward(const Batch& batch) {
    const Span span(executor_.tracer(),
                    {"forward pass", "chunks", static_cast<std::int32_t>(batch.chunks.size())});
    return guard<Result<Logits>>("forward", [&] { return model_.forward(batch); });
  }

  Result<bool> reserve(SequenceId sequence, std::int32_t length) {
    return guard<Result<bool>>("reserve", [&] { return model_.reserve(sequence, length); });
  }

  Status fork(SequenceId from, SequenceId to) {
    return guard<Status>("fork", [&] { return model_.fork(from, to); });
  }

  /// The failures of these two belong to no request, so they are logged.
  void release(SequenceId sequence) {
    log(guard<Status>("release", [&] {
      model_.release(sequence);
      return Status{};
    }));
  }

  Token* device_tokens(std::int32_t count) {
    const auto tokens =
        guard<Result<Token*>>("device_tokens", [&] { return model_.device_tokens(count); });
    log(tokens.status());
    return tokens.ok() ? *tokens : nullptr;
  }

 private:
  template <class Answer, class Call>
  static Answer guard(const char* method, Call call) noexcept {
    try {
      return call();
    } catch (const std::exception& error) {
      return status_of(Code::host_error, {"Model::", method, " threw: ", error.what()});
    } catch (...) {
      return status_of(Code::host_error, {"Model::", method, " threw"});
    }
  }

  void log(const Status& status) {
    if (!status.ok()) executor_.log(LogLevel::error, status.message);
  }

  Model& model_;
  Executor& executor_;
};

}  // namespace tombola::actors
