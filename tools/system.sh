# shellcheck shell=bash
# Sourced by ./dev: what this machine's system and CUDA toolkit can build.

# check_system OS_RELEASE_FILE says so if Tombola is not known to build here.
check_system() {
  local ID='' VERSION_ID='' PRETTY_NAME='this system'
  eval "$(grep -E '^(ID|VERSION_ID|PRETTY_NAME)=' "$1" 2>/dev/null)"
  case $ID-$VERSION_ID in
    debian-12 | debian-13) ;;
    debian-1[01] | ubuntu-1* | ubuntu-2[0-2].*)
      say "the packages of $PRETTY_NAME are too old: Tombola needs Highway 1.0.3 or later." \
        "Use Debian 12 or 13, in a container if need be, or install a newer one yourself."
      ;;
    *) say "Tombola is tested on Debian 12 and 13, and not on $PRETTY_NAME" ;;
  esac
}

# Code for the GPUs that are here, or for one GPU if there is none: each more is another compilation.
cuda_architectures() {
  local known gpu newest
  known=$(nvcc --list-gpu-arch | grep -oE '[0-9]+$' | sort -n)
  for gpu in $(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | tr -d . |
    grep -Ex '[89][0-9]|[0-9]{3}' | sort -u | grep . || echo 90); do
    newest=$(awk -v gpu="$gpu" '$1 <= gpu' <<<"$known" | tail -1)
    if [[ $newest == "$gpu" ]]; then
      echo "$gpu"
    else
      say "this nvcc is too old for sm_$gpu; building PTX for sm_$newest, which the driver compiles"
      echo "$newest-virtual"
    fi
  done | sort -u | paste -sd';'
}

# CMake leaves out an nvcc that it cannot use, and says why.
cuda_arguments() {
  nvcc --list-gpu-arch >/dev/null 2>&1 || return 0
  echo "-DCMAKE_CUDA_ARCHITECTURES=${CUDAARCHS:-$(cuda_architectures)}"
}
