#include "tombola/status.hpp"

namespace tombola {

std::string_view name(Code code) {
  switch (code) {
    case Code::ok: return "ok";
    case Code::invalid_argument: return "invalid_argument";
    case Code::bad_logits: return "bad_logits";
    case Code::no_candidate: return "no_candidate";
    case Code::busy: return "busy";
    case Code::cancelled: return "cancelled";
    case Code::not_found: return "not_found";
    case Code::device_error: return "device_error";
    case Code::host_error: return "host_error";
    case Code::internal_error: break;
  }
  return "internal_error";
}

}  // namespace tombola
