#include "runtime/c/boundary.hpp"

#include <array>
#include <string_view>

namespace tombola::c {
namespace {

static_assert(TOMBOLA_INVALID_ARGUMENT == static_cast<int>(Code::invalid_argument) &&
              TOMBOLA_BAD_LOGITS == static_cast<int>(Code::bad_logits) &&
              TOMBOLA_NO_CANDIDATE == static_cast<int>(Code::no_candidate) &&
              TOMBOLA_BUSY == static_cast<int>(Code::busy) &&
              TOMBOLA_CANCELLED == static_cast<int>(Code::cancelled) &&
              TOMBOLA_NOT_FOUND == static_cast<int>(Code::not_found) &&
              TOMBOLA_DEVICE_ERROR == static_cast<int>(Code::device_error) &&
              TOMBOLA_HOST_ERROR == static_cast<int>(Code::host_error) &&
              TOMBOLA_INTERNAL_ERROR == static_cast<int>(Code::internal_error));

/// Far above any struct to come. Most sizes that were never set are larger still.
constexpr std::size_t max_struct_bytes = 4096;

/// Of a fixed size, so that reporting a failure cannot fail.
thread_local std::array<char, 1024> last_error{};

}  // namespace

void refuse(const char* field, const char* reason) {
  throw Failure(invalid(std::string(field) + ": " + reason));
}

tombola_code fail_with_exception() noexcept {
  const Status status = guarded([]() -> Status { throw; });
  return tombola_fail(static_cast<tombola_code>(status.code), status.message.c_str());
}

Status status_of_callback(const char* name, tombola_code code) {
  if (code == TOMBOLA_OK) return {};
  const bool is_known = code > 0 && code <= TOMBOLA_INTERNAL_ERROR;
  const std::string reason =
      last_error.front() != '\0' ? last_error.data() : "returned " + std::to_string(code);
  return {is_known ? static_cast<Code>(code) : Code::host_error, name + (": " + reason)};
}

std::size_t size_of(const char* field, const void* theirs) {
  if (theirs == nullptr) refuse(field, "is null");
  const std::size_t size = *static_cast<const std::size_t*>(theirs);
  if (size == 0 || size > max_struct_bytes || size % sizeof(size) != 0) {
    refuse(field, "struct_size must be the sizeof of the struct");
  }
  return size;
}

void check_tail(const char* field, const void* theirs, std::size_t known) {
  const std::string_view bytes(static_cast<const char*>(theirs), size_of(field, theirs));
  if (bytes.find_first_not_of('\0', known) != std::string_view::npos) {
    refuse(field, "sets a field that is newer than this library, version " TOMBOLA_VERSION);
  }
}

}  // namespace tombola::c

using tombola::c::last_error;

const char* tombola_version() { return TOMBOLA_VERSION; }

const char* tombola_last_error() { return last_error.data(); }

tombola_code tombola_fail(tombola_code code, const char* message) {
  const std::size_t size = message == nullptr ? 0 : strnlen(message, last_error.size() - 1);
  // A callback may pass on the message of a call of its own, which is already here.
  if (size > 0) std::memmove(last_error.data(), message, size);
  last_error[size] = '\0';
  return code;
}
