#include "adapters/llama/server/stock.hpp"

#include <dlfcn.h>

#include <cstdio>

namespace tombola::llama::server {

void* hidden_definition(void* function) {
  Dl_info symbol{};
  if (dladdr(function, &symbol) == 0 || symbol.dli_sname == nullptr) return nullptr;
  return dlsym(RTLD_NEXT, symbol.dli_sname);
}

void say(const std::string& message) {
  static_cast<void>(std::fputs(("tombola: " + message + "\n").c_str(), stderr));
}

}  // namespace tombola::llama::server
