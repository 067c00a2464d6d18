# shellcheck shell=bash
# Sourced by ./dev: builds and tests the wheel that needs no other library.

# shellcheck source=tools/wheel_tools.sh
source "$root/tools/wheel_tools.sh"

wheel_build=$root/build/wheel
# Code for sm_80 also runs on sm_86 and sm_89. The last is kept as PTX too, for the GPUs to come.
wheel_architectures=${CUDAARCHS:-80-real;90-real;100-real;120}

wheel_arguments() {
  printf '%s\n' -DTOMBOLA_CUDA=ON -DCMAKE_INSTALL_MESSAGE=NEVER --log-level=WARNING \
    "-DCMAKE_CUDA_ARCHITECTURES=$wheel_architectures" "-DCMAKE_PREFIX_PATH=$wheel_root" \
    -DCMAKE_MODULE_LINKER_FLAGS=-static-libstdc++ "-DTOMBOLA_NOTICES=$wheel_root/notices"
  if command -v ccache >/dev/null; then
    # With relative paths, one checkout can use what another has compiled.
    printf '%s\n' -DCMAKE_{CXX,CUDA}_COMPILER_LAUNCHER="env;CCACHE_BASEDIR=$root;ccache"
  fi
}

# Brings dist/ up to date, and sets wheel_file.
need_wheel() {
  need_wheel_tools
  local arguments extra staging=$wheel_build/staging
  mapfile -t arguments < <(wheel_arguments)
  read -ra extra <<<"${TOMBOLA_CMAKE_ARGS:-}"
  arguments+=("${extra[@]}")
  say "building the wheel"
  rm -rf "$staging"
  CXX=$wheel_compiler CUDAHOSTCXX=$wheel_compiler CMAKE_BUILD_PARALLEL_LEVEL=$jobs \
    CMAKE_ARGS=$(printf '"%s" ' "${arguments[@]}") \
    "$wheel_python" -m pip wheel --verbose --no-build-isolation --no-deps --wheel-dir "$staging" \
    -C "build-dir=$wheel_build" -C wheel.py-api=cp312 "$root" >&2
  # This fails if the module needs more of the system than the tag allows.
  PATH=$wheel_root/bin:$PATH auditwheel repair --only-plat --wheel-dir "$staging/tagged" \
    --plat "manylinux_${wheel_glibc/./_}_x86_64" "$staging"/*.whl >&2
  mkdir -p "$root/dist"
  rm -f "$root"/dist/*.whl
  mv "$staging"/tagged/*.whl "$root/dist"
  wheel_file=$(echo "$root"/dist/*.whl)
}

wheel() {
  need_wheel
  echo "$wheel_file"
}

# The wheel is installed as a user would do it. Of tests/python, it runs what needs no PyTorch.
test_wheel() {
  need_wheel
  local environment=$wheel_build/environment
  "$wheel_python" -m venv --clear --without-pip "$environment"
  "$wheel_python" -m pip --python "$environment/bin/python" install --quiet --no-compile \
    --root-user-action ignore "$wheel_file" pytest >&2
  export TOMBOLA_WHEEL=$wheel_file TOMBOLA_WHEEL_ARCHITECTURES=$wheel_architectures
  PATH=$wheel_root/bin:$wheel_site/nvidia/cu13/bin:$PATH PYTHONPATH='' \
    exec "$environment/bin/python" -B -m pytest -q "$root/tests/wheel" \
    "$root"/tests/python/test_{arrays,generator,interrupts,outputs,parser,sampler}.py "$@"
}
