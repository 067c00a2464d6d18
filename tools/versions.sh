# shellcheck shell=bash
# Sourced by ./dev: tests of the far ends of the versions that Tombola allows. The usual tests have
# this machine's CUDA and the oldest transformers.

oldest_cuda=12.0
oldest_cuda_root=$cache/cuda-$oldest_cuda
newest_transformers_python=$cache/newest-transformers/bin/python

oldest_cuda_arguments() {
  printf '%s\n' -DCMAKE_CUDA_ARCHITECTURES=90-real -DTOMBOLA_TESTS=OFF \
    "-DCMAKE_CUDA_COMPILER=$oldest_cuda_root/bin/nvcc" \
    "-DCUDAToolkit_ROOT=$oldest_cuda_root/targets/$(uname -m | sed s/aarch64/sbsa/)-linux"
}

need_oldest_cuda() {
  [[ ! -x $oldest_cuda_root/bin/nvcc || -e $oldest_cuda_root.partial ]] || return 0
  say "installing CUDA $oldest_cuda from conda-forge into $oldest_cuda_root"
  conda_create "$oldest_cuda_root" "cuda-version $oldest_cuda.*" cuda-nvcc-impl cuda-cudart-static
  rm "$oldest_cuda_root.partial"
}

# Builds and runs what `./dev demo` does.
test_oldest_cuda() {
  need_oldest_cuda
  TOMBOLA_CMAKE_ARGS+=' -DTOMBOLA_CUDA=ON'  # It comes last, so that no setting can turn it off.
  kind_of_build=oldest_cuda
  build_dir=$root/build/oldest-cuda
  build tombola-cli
  exec "$build_dir/bin/tombola" simulate
}

# install_beside INTERPRETER PIP_ARGUMENT... The interpreter's environment holds only what differs,
# and shares PyTorch with the usual one.
install_beside() {
  need_python_environment
  "$python" -m venv --system-site-packages --without-pip "${1%/bin/python}"
  "$1" -m pip install --quiet --no-compile --no-warn-conflicts "${@:2}" >&2
}

need_newest_transformers() {
  install_beside "$newest_transformers_python" --upgrade "$(transformers_requirement)"
}

test_newest_transformers() {
  need_newest_transformers
  build tombola_python
  local run=(env "PYTHONPATH=$build_dir/python" "$newest_transformers_python" -B)
  "${run[@]}" -c 'import transformers; print("transformers", transformers.__version__)'
  exec "${run[@]}" -m pytest -q -rs "$root/tests/python" -k 'transformers or json_schema' "$@"
}
