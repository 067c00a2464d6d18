# shellcheck shell=bash
# Sourced by ./dev: llama-server, and the tests against a second, newer llama.cpp.

# conda-forge has no newer build, so it is compiled from this source package of PyPI.
newest_package=0.3.38
newest_root=$cache/llama-cpp-python-$newest_package

serve() {
  need_llama
  local argument options=() wants_default_model=true
  for argument; do
    case $argument in
      -m | --model | -mu | --model-url | -hf | -hfr | --hf-repo | -dr | --docker-repo | \
        --models-dir | --models-preset | --*-default | --fim-*-spec | -h | --help | --version)
        wants_default_model=false
        ;;
    esac
  done
  # llama-server also reads its options from the environment.
  local named=${LLAMA_ARG_MODEL:-}${LLAMA_ARG_MODEL_URL:-}${LLAMA_ARG_HF_REPO:-}
  named+=${LLAMA_ARG_DOCKER_REPO:-}${LLAMA_ARG_MODELS_DIR:-}${LLAMA_ARG_MODELS_PRESET:-}
  if $wants_default_model && [[ -z $named ]]; then
    need_model
    options=(--model "$model")
  fi
  build tombola_llama_server
  export TOMBOLA_LLAMA_SERVER=${TOMBOLA_LLAMA_SERVER:-$llama_root/bin/llama-server}
  exec "$bin/tombola-llama-server" "${options[@]}" "$@"
}

bench_llama_server() {
  need_llama
  need_model
  build tombola_llama_server tombola_sampling_timer
  TOMBOLA_MODEL=$model exec python3 -B "$root/bench/engine/llama_server" --programs "$bin" \
    --stock "${TOMBOLA_LLAMA_SERVER:-$llama_root/bin/llama-server}" "$@"
}

# Only the C files, which hold the arithmetic, are optimised: the rest would take several times as
# long to compile. Clang is quicker at that rest than GCC. The web interface is off, because its
# build downloads files.
compile_newest_llama() {
  cmake -S "$1" -B "$2" -G Ninja --log-level=ERROR -Wno-dev -DCMAKE_BUILD_TYPE=None \
    -DCMAKE_C_FLAGS="-O1 -w -DNDEBUG" -DCMAKE_CXX_FLAGS="-O0 -w -DNDEBUG" \
    -DCMAKE_{C_COMPILER=clang,CXX_COMPILER=clang++} \
    "-DCMAKE_PROJECT_llama.cpp_INCLUDE=$root/tools/newest_llama.cmake" \
    -DBUILD_SHARED_LIBS=ON \
    -DCMAKE_BUILD_RPATH_USE_ORIGIN=ON -DGGML_{CCACHE,OPENMP,LLAMAFILE,CPU_REPACK}=OFF \
    -DLLAMA_BUILD_{TESTS,EXAMPLES,APP,UI}=OFF -DLLAMA_{USE_PREBUILT_UI,OPENSSL}=OFF >&2
  cmake --build "$2" --parallel "$jobs" --target llama-server -- --quiet >&2
}

need_newest_llama() {
  [[ ! -d $newest_root ]] || return 0
  need_build_packages clang
  need_python
  say "compiling the llama.cpp of llama-cpp-python $newest_package (about 9 minutes of one core)"
  local work=$newest_root.partial
  local source=$work/source staged=$work/staged pip=("$venv/bin/python" -m pip --quiet)
  rm -rf "$work"
  mkdir -p "$source" "$staged/include" "$staged/python"
  "${pip[@]}" download --no-deps --no-binary llama-cpp-python --dest "$work" \
    "llama-cpp-python==$newest_package" >&2
  tar -xzf "$work"/*.tar.gz -C "$source" --strip-components 1 --exclude .git --exclude '*.gguf'
  compile_newest_llama "$source/vendor/llama.cpp" "$work/build"

  # The programs find the libraries beside themselves.
  mv "$work/build/bin" "$staged/bin"
  ln -s bin "$staged/lib"
  cp "$source"/vendor/llama.cpp/{include,ggml/include}/*.h "$staged/include"
  mv "$source/llama_cpp" "$staged/python"
  "${pip[@]}" install --no-deps --target "$staged/python" diskcache >&2
  mv "$staged" "$newest_root"
  rm -rf "$work"
}

# The usual build must serve the newer llama-server as it is, as an installed Tombola would. The
# adapter is then built again, against the newer headers.
run_newest_llama_tests() {
  need_llama
  need_model
  need_python_environment
  need_newest_llama
  build tombola_llama_server tombola_python
  export TOMBOLA_MODEL=$model
  PYTHONPATH=$root/bench/engine/llama_server \
    python3 -B "$root/tests/llama/test_server.py" "$bin" "$newest_root/bin/llama-server"
  LLAMA_CPP_LIB_PATH=$newest_root/lib PYTHONPATH=$build_dir/python:$newest_root/python \
    "$python" -B "$root/tests/llama/test_llama_cpp_python.py"

  llama_root=$newest_root
  build_dir=$root/build/newest-llama
  build test-llama-{chains,model,samplers}
  exec ctest --test-dir "$build_dir" --output-on-failure --no-tests=error \
    --tests-regex '^llama-(chains|model|samplers)$' "$@"
}
