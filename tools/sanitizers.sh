# shellcheck shell=bash
# Sourced by ./dev: the tests under a sanitizer, and the fuzzer.

# Those that use threads the most, for --short.
short_tests=(runtime stress)
sanitizer_packages=(clang libclang-rt-dev llvm)

# Clang, since libFuzzer needs it. CUDA, llama.cpp and Python are left out, as they are not
# instrumented.
sanitizer_arguments() {
  printf '%s\n' "-DTOMBOLA_SANITIZE=$sanitizer" -DCMAKE_{C_COMPILER=clang,CXX_COMPILER=clang++} \
    -DCMAKE_BUILD_TYPE=None -DCMAKE_CXX_FLAGS=-O1 -DTOMBOLA_CUDA=OFF -DTOMBOLA_INSTALL=OFF \
    -DCMAKE_DISABLE_FIND_PACKAGE_Llama=ON
}

# Makes the later calls of `build` use this sanitizer, in a folder of its own.
use_sanitizer() {
  sanitizer=$1
  case $sanitizer in
    thread | address) ;;
    *) fail "name a sanitizer: thread or address" ;;
  esac
  need_apt "${sanitizer_packages[@]}"
  kind_of_build=sanitizer
  build_dir=$root/build/$sanitizer
  bin=$build_dir/bin
  export UBSAN_OPTIONS=print_stacktrace=1:${UBSAN_OPTIONS:-}
  export ASAN_OPTIONS=detect_stack_use_after_return=1:${ASAN_OPTIONS:-}
  export TSAN_OPTIONS="suppressions='$root/tests/thread_sanitizer.supp':${TSAN_OPTIONS:-}"
  # Older sanitizers crash at the start if the kernel spreads addresses widely.
  fixed_addresses=()
  if setarch -R true 2>/dev/null; then fixed_addresses=(setarch -R); fi
}

run_sanitized_tests() {
  use_sanitizer "${1:-}"
  shift
  if [[ ${1:-} == --short ]]; then
    build "${short_tests[@]/#/test-}"
    set -- --tests-regex "^($(IFS='|' && echo "${short_tests[*]}"))\$" "${@:2}"
  else
    build
  fi
  exec "${fixed_addresses[@]}" ctest --test-dir "$build_dir" --output-on-failure --no-tests=error \
    --parallel "$jobs" "$@"
}

fuzz() {
  local target=${1:-} seconds=600
  case $target in
    params | replay | snapshot | c-api) shift ;;
    *) fail "name a target: params, replay, snapshot or c-api" ;;
  esac
  if [[ ${1:-} =~ ^[0-9]+$ ]]; then
    seconds=$1
    shift
  fi
  use_sanitizer address
  build tombola-fuzz
  local corpus=$build_dir/corpus/$target words=$build_dir/corpus/words
  mkdir -p "$corpus"
  # The readers' own keys and values, and numbers at the edges of their types.
  {
    grep -ohE '"[a-z][a-z0-9_.]+"' "$root"/protocol/{,dialects/}*.[ch]pp \
      "$root/cli/replay/line.cpp" | sort -u
    printf '"%s"\n' NaN -Infinity null true 2147483647 -2147483648 3.4e38 1e-45 1e308 5e-324
  } >"$words"
  exec "${fixed_addresses[@]}" "$bin/tombola-fuzz" "--$target" "$corpus" "-dict=$words" \
    "-max_total_time=$seconds" -max_len=4096 -timeout=30 -malloc_limit_mb=512 \
    -print_final_stats=1 "-artifact_prefix=$corpus-" "$@"
}
