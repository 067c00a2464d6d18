#!/usr/bin/env bash
# Cross-compiles the CPU kernels for aarch64, and checks under qemu that NEON gives the same results
# as this machine, bit for bit. It needs Debian, a finished `./dev build`, and the packages
# g++-aarch64-linux-gnu and qemu-user.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
build=$root/build/neon
highway=$build/highway
libraries=$highway/usr/lib/aarch64-linux-gnu

for program in aarch64-linux-gnu-g++ qemu-aarch64; do
  if ! command -v "$program" >/dev/null; then
    echo "$program is missing: apt-get install g++-aarch64-linux-gnu qemu-user" >&2
    exit 2
  fi
done

# apt keeps its arm64 lists in the build folder, so the system gains no architecture.
if [[ ! -e $libraries/libhwy.so ]]; then
  mkdir -p "$build/apt/lists/partial"
  apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
    -o "Dir::State::Lists=$build/apt/lists" -o "Dir::Cache=$build/apt"
    -o Dir::State::Status=/dev/null)
  "${apt[@]}" update
  (cd "$build/apt" && "${apt[@]}" download libhwy-dev '?name(^libhwy[0-9])')
  for package in "$build"/apt/libhwy*.deb; do dpkg-deb --extract "$package" "$highway"; done
fi

cmake -S "$root/tools/neon" -B "$build" -G Ninja -DCMAKE_BUILD_TYPE=Release \
  -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
  -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ "-Dhwy_DIR=$libraries/cmake/hwy" >/dev/null
cmake --build "$build"
cmake --build "$root/build/release" --target print-draws

"$root/build/release/bin/print-draws" scalar >"$build/expected.txt"
for isa in neon scalar; do
  qemu-aarch64 -L /usr/aarch64-linux-gnu -E "LD_LIBRARY_PATH=$libraries" \
    "$build/bin/print-draws" "$isa" >"$build/$isa.txt"
  diff "$build/expected.txt" "$build/$isa.txt"
  echo "aarch64 $isa: the same results on $(wc -l <"$build/$isa.txt") cases"
done
