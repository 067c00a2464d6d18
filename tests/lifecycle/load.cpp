// Loading the library starts no thread, and unloading it after use leaves none behind.

#include <dlfcn.h>

#include <cstdlib>
#include <iostream>

#include "tests/support/process.hpp"
#include "tombola/tombola.h"

using namespace tombola::testing;

namespace {

void require(bool holds, const char* rule) {
  if (holds) return;
  std::cerr << "not true: " << rule << '\n';
  std::exit(1);
}

template <class Function>
Function* symbol(void* library, const char* name) {
  void* address = dlsym(library, name);
  require(address != nullptr, name);
  return reinterpret_cast<Function*>(address);
}

}  // namespace

int main(int argc, char** argv) {
  require(argc == 2, "the library is the one argument");
  for (int round = 0; round < 2; ++round) {
    const std::int32_t threads = threads_named("");
    void* library = dlopen(argv[1], RTLD_NOW);
    require(library != nullptr, "the library loads");
    require(threads_named("") == threads, "loading starts no thread");

    const auto create = symbol<decltype(tombola_runtime_create)>(library, "tombola_runtime_create");
    const auto destroy =
        symbol<decltype(tombola_runtime_destroy)>(library, "tombola_runtime_destroy");
    const tombola_runtime_options options{.struct_size = sizeof options, .workers = 2};
    tombola_runtime* runtime = nullptr;
    require(create(&options, &runtime) == TOMBOLA_OK, "a runtime starts");
    require(threads_named("") > threads, "a runtime has threads");
    destroy(runtime);
    require(dlclose(library) == 0, "the library unloads");
    require(comes_true([] { return threads_named("tombola-") == 0; }), "no thread is left");
  }
}
