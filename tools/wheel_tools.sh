# shellcheck shell=bash
# Sourced by tools/wheel.sh: a compiler for an old glibc, and archives of the libraries that the
# wheel takes in, with their notices.

wheel_glibc=2.17
wheel_root=$cache/wheel
wheel_python=$wheel_root/bin/python
wheel_site=$wheel_root/lib/python3.12/site-packages
wheel_compiler=$wheel_root/bin/$(uname -m)-conda-linux-gnu-g++
wheel_packages=("gxx_impl_linux-64 12.*" "sysroot_linux-64 $wheel_glibc.*" "python 3.12.*" pip
  libboost-devel nlohmann_json)

# unpack_library_sources FOLDER. apt gets a configuration of its own, since a system usually lists
# no source packages.
unpack_library_sources() (
  mkdir -p "$1"/apt/{lists/partial,sources}
  cd "$1" || exit
  for file in /etc/apt/sources.list /etc/apt/sources.list.d/{debian,ubuntu}.sources; do
    [[ -f $file ]] || continue
    sed -E 's/^(Types: )?deb( |$)/\1deb-src\2/' "$file" >"apt/sources/${file##*/}"
  done
  apt=(apt-get -qq -o "Dir::Cache=$1/apt" -o "Dir::State::Lists=$1/apt/lists"
    -o Dir::Etc::SourceList=/dev/null -o "Dir::Etc::SourceParts=$1/apt/sources"
    -o "APT::Sandbox::User=$(id -un)")
  "${apt[@]}" update
  "${apt[@]}" source fmtlib highway spdlog
  "${apt[@]}" source --tar-only actor-framework  # It builds without Debian's patches.
  tar -xf actor-framework_*.orig.tar.*
)

# Debian's binaries need a newer glibc, and conda-forge has no CAF.
build_wheel_libraries() {
  local work=$wheel_root/libraries
  unpack_library_sources "$work" >/dev/null
  CXX=$wheel_compiler cmake -S "$root/tools/wheel_libraries" -B "$work/build" -G Ninja \
    --log-level=ERROR -Wno-dev -Wno-deprecated -DCMAKE_BUILD_TYPE=None "-DSOURCES=$work" \
    "-DCMAKE_INSTALL_PREFIX=$wheel_root" -DCMAKE_INSTALL_LIBDIR=lib \
    "-DCMAKE_CXX_COMPILER_LAUNCHER=$(type -P ccache)" >/dev/null
  cmake --build "$work/build" --parallel "$jobs" >&2
  cmake --install "$work/build" >/dev/null
  rm -r "$work"
}

# copy_notice NAME FILE...
copy_notice() { install -D -m 644 -t "$wheel_root/notices/$1" "${@:2}"; }

# conda leaves a package's notices in its cache, outside the environment.
copy_conda_notice() {
  local folder
  folder=$(grep -hoP '"extracted_package_dir": *"\K[^"]+' "$wheel_root/conda-meta/$2"-*.json)
  copy_notice "$1" "$folder"/info/licenses/*
}

copy_wheel_notices() {
  copy_conda_notice boost libboost-headers
  copy_conda_notice nlohmann-json nlohmann_json
  copy_notice libstdc++ "$wheel_root"/share/licenses/libstdc++/* /usr/share/common-licenses/GPL-3
  copy_notice nanobind "$wheel_site"/nanobind-*.dist-info/licenses/*
  copy_notice cuda-runtime "$wheel_site"/nvidia_cuda_runtime-*.dist-info/licenses/*
  copy_notice cccl "$wheel_site/nvidia/cu13/cccl/LICENSE"
  copy_notice nvtx "$wheel_site"/nvidia_nvtx-*.dist-info/licenses/*
  # nanobind's hash map has its notice only in its headers.
  sed '\|\*/|q' "$wheel_site/nanobind/ext/robin_map/include/tsl/robin_map.h" |
    install -D -m 644 /dev/stdin "$wheel_root/notices/robin-map/LICENSE"
}

need_wheel_tools() {
  local requirements=$root/tools/requirements/wheel.txt record=$wheel_root/recipe recipe
  recipe=$(cat - "$root/tools/wheel_libraries/CMakeLists.txt" "$requirements" \
    <<<"${wheel_packages[*]}" | cksum)
  [[ -f $record && $(<"$record") == "$recipe" ]] && return
  [[ $(uname -m) == x86_64 && -d /etc/apt ]] || fail "the wheel is built on Debian for x86-64"
  need_apt cmake ninja-build dpkg-dev
  say "installing a compiler for glibc $wheel_glibc into $wheel_root, and compiling CAF with it"
  conda_create "$wheel_root" "${wheel_packages[@]}"
  rm "$wheel_root"/lib/gcc/*/*/specs  # It would make the module look for libraries in this folder.
  "$wheel_python" -m pip install --quiet --root-user-action ignore --requirement "$requirements" >&2
  build_wheel_libraries
  copy_wheel_notices
  echo "$recipe" >"$record"
  rm "$wheel_root.partial"
}
