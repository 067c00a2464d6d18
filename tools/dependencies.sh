# shellcheck shell=bash
# Sourced by ./dev. Each need_* function installs something unless it is there already. Downloads
# go to the user's cache, where all checkouts share them.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/tombola
venv=$cache/venv
llama_version=9222
llama_root=${TOMBOLA_LLAMA_ROOT:-$cache/llama-$llama_version}
model=${TOMBOLA_MODEL:-$cache/models/default.gguf}
python_root=$cache/python
python=${TOMBOLA_PYTHON:-$python_root/bin/python}
venv_packages=(python3 python3-venv ca-certificates)

say() { echo "dev: $*" >&2; }

fail() {
  say "$@"
  exit 2
}

apt_has() { [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]; }

# Other systems bring their own packages, and CMake names any that is missing.
need_apt() {
  command -v apt-get >/dev/null || return 0
  local package missing=() as_root=()
  for package; do apt_has "$package" || missing+=("$package"); done
  ((${#missing[@]} > 0)) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || fail "as root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq >&2 || say "some package lists could not be updated"
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends "${missing[@]}" >&2
}

# need_build_packages [MORE...]
need_build_packages() {
  local packages=(g++ cmake ninja-build python3 libcaf-dev libhwy-dev libspdlog-dev libboost-dev
    nlohmann-json3-dev libcli11-dev pkg-config)
  apt_has libcatch2-dev || packages+=(catch2)
  need_apt "${packages[@]}" "$@"
}

# need_python GROUP... installs tools/requirements/GROUP.txt into the virtual environment.
need_python() {
  if ! "$venv/bin/python" -m pip --version >/dev/null 2>&1; then
    need_apt "${venv_packages[@]}"
    python3 -m venv --clear "$venv"
  fi
  local group
  for group; do
    local wanted=$root/tools/requirements/$group.txt installed=$venv/installed-$group.txt
    cmp -s "$wanted" "$installed" && continue
    say "installing the Python packages for '$group'"
    "$venv/bin/python" -m pip install --quiet --requirement "$wanted" >&2
    cp "$wanted" "$installed"
  done
}

# mypy reads the packages that the scripts import.
need_lint_tools() {
  need_apt git
  need_python lint model conda
}

# conda_create PREFIX PACKAGE... An environment cannot be moved into place, so PREFIX.partial shows
# that it was interrupted. The caller removes that marker.
conda_create() {
  local client prefix=$1
  shift
  mkdir -p "$cache"
  touch "$prefix.partial"
  rm -rf "$prefix"
  if client=$(type -P micromamba || type -P mamba || type -P conda); then
    "$client" create --yes --quiet --prefix "$prefix" --override-channels \
      --channel conda-forge "$@" >&2
  else
    need_python conda
    "$venv/bin/python" "$root/tools/conda_install.py" "$prefix" "$@" >&2
  fi
}

have_llama() { [[ -f $llama_root/include/llama.h && ! -e $llama_root.partial ]]; }

need_llama() {
  have_llama && return
  [[ -z ${TOMBOLA_LLAMA_ROOT:-} ]] || fail "TOMBOLA_LLAMA_ROOT: no include/llama.h in $llama_root"
  say "installing llama.cpp $llama_version from conda-forge into $llama_root (about 1 GB)"
  conda_create "$llama_root" "llama.cpp ==$llama_version cpu*"
  rm "$llama_root.partial"
}

have_python() { [[ -n ${TOMBOLA_PYTHON:-} || (-x $python && ! -e $python_root.partial) ]]; }

transformers_requirement() { grep -oE 'transformers>=[^"]+' "$root/pyproject.toml"; }

# The interpreter for the Python package, with the oldest transformers that the package allows.
# PyTorch comes from conda-forge, which has a CPU build.
need_python_environment() {
  if [[ -n ${TOMBOLA_PYTHON:-} ]]; then
    "$python" -c 'import nanobind, numpy, pytest' ||
      fail "TOMBOLA_PYTHON: $python needs nanobind, numpy and pytest"
    return
  fi
  local wanted=$root/tools/requirements/python.txt installed=$python_root/installed.txt
  local oldest
  oldest=$(transformers_requirement | sed -E 's/.*>=([0-9.]+).*/\1/')
  have_python && cmp -s "$wanted" "$installed" &&
    compgen -G "$python_root/conda-meta/transformers-${oldest}[.-]*" >/dev/null && return
  local torch=pytorch-cpu
  if nvidia-smi >/dev/null 2>&1; then torch=pytorch-gpu; fi
  say "installing $torch and transformers from conda-forge into $python_root (2 GB or more)"
  conda_create "$python_root" "python 3.12.*" pip numpy "$torch" "transformers $oldest.*"
  "$python" -m pip install --quiet --requirement "$wanted" >&2
  # Its own list would bring Triton, which only its GPU kernels use.
  "$python" -m pip install --quiet --no-deps xgrammar >&2
  cp "$wanted" "$installed"
  rm "$python_root.partial"
}

have_model() { [[ -f $model ]]; }

need_model() {
  have_model && return
  [[ -z ${TOMBOLA_MODEL:-} ]] || fail "TOMBOLA_MODEL: there is no file $model"
  need_python model
  "$venv/bin/python" "$root/tools/get_model.py" "$model" >&2
}

# Only the GPU benchmark asks for its peer, which is slow to compile. It can run without one.
need_flashinfer() {
  command -v nvcc >/dev/null || fail "the gpu suite needs the CUDA toolkit's nvcc on the path"
  need_python
  flashinfer=$("$venv/bin/python" "$root/tools/flashinfer_headers.py") ||
    say "going on without FlashInfer"
}
