# shellcheck shell=bash
# Sourced by ./dev: tests of the far ends of the versions that Tombola allows. The usual tests have
# this machine's CUDA and the oldest transformers.

oldest_cuda=12.0
oldest_cuda_root=$cache/cuda-$oldest_cuda

oldest_cuda_arguments() {
  printf '%s\n' -DCMAKE_CUDA_ARCHITECTURES=90-real -DTOMBOLA_TESTS=OFF \
    "-DCMAKE_CUDA_COMPILER=$oldest_cuda_root/bin/nvcc" \
    "-DCUDAToolkit_ROOT=$oldest_cuda_root/targets/$(uname -m | sed s/aarch64/sbsa/)-linux"
}

# Builds and runs what `./dev demo` does.
test_oldest_cuda() {
  if [[ ! -x $oldest_cuda_root/bin/nvcc || -e $oldest_cuda_root.partial ]]; then
    say "installing CUDA $oldest_cuda from conda-forge into $oldest_cuda_root"
    conda_create "$oldest_cuda_root" "cuda-version $oldest_cuda.*" cuda-nvcc-impl cuda-cudart-static
    rm "$oldest_cuda_root.partial"
  fi
  TOMBOLA_CMAKE_ARGS+=' -DTOMBOLA_CUDA=ON'  # It comes last, so that no setting can turn it off.
  kind_of_build=oldest_cuda
  build_dir=$root/build/oldest-cuda
  build tombola-cli
  exec "$build_dir/bin/tombola" simulate
}

# The environment holds only what differs, and shares PyTorch with the usual one.
test_newest_transformers() {
  need_python_environment
  build tombola_python
  local newest=$cache/newest-transformers
  "$python" -m venv --system-site-packages --without-pip "$newest"
  "$newest/bin/python" -m pip install --quiet --upgrade --no-warn-conflicts \
    "$(transformers_requirement)" >&2
  "$newest/bin/python" -c 'import transformers; print("transformers", transformers.__version__)'
  PYTHONPATH=$build_dir/python exec "$newest/bin/python" -B -m pytest -q -rs "$root/tests/python" \
    -k 'transformers or json_schema' "$@"
}

# vLLM's own list of requirements would bring gigabytes for GPUs. Its sampler runs on a CPU without
# them, under Triton's interpreter. The other variables keep it from reporting or opening a socket.
test_vllm() {
  need_python_environment
  build tombola_python
  local vllm=$cache/vllm
  "$python" -m venv --system-site-packages --without-pip "$vllm"
  local install=("$vllm/bin/python" -m pip install --quiet --no-compile --no-warn-conflicts)
  "${install[@]}" --no-deps vllm==0.35.0 >&2
  "${install[@]}" --requirement "$root/tools/requirements/vllm.txt" >&2
  export VLLM_NO_USAGE_STATS=1 DO_NOT_TRACK=1 VLLM_HOST_IP=127.0.0.1 GLOO_SOCKET_IFNAME=lo \
    NCCL_SOCKET_IFNAME=lo VLLM_TARGET_DEVICE=cpu CUDA_VISIBLE_DEVICES='' TRITON_INTERPRET=1
  PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=$build_dir/python:$root/tests/python \
    exec "$vllm/bin/python" -m pytest -q "$root/tests/vllm" "$@"
}
