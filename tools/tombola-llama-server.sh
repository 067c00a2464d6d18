#!/usr/bin/env bash
# Starts llama-server with Tombola as its sampler. All arguments are llama-server's own.
# TOMBOLA_LLAMA_SERVER names the program, if it is not the llama-server on the path.
set -euo pipefail

fail() {
  echo "tombola: $*" >&2
  exit 2
}

wanted=${TOMBOLA_LLAMA_SERVER:-llama-server}
server=$(type -P "$wanted") ||
  fail "cannot find $wanted: put llama-server on the path, or name it in TOMBOLA_LLAMA_SERVER"

# CMake fills in the folder. LD_PRELOAD cannot hold a path with a space, so it gets only the name.
folder=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/@library_folder@
library=libtombola-llama-server.so
[[ -f $folder/$library ]] || fail "$folder/$library is missing"
with_tombola=(env "LD_LIBRARY_PATH=$folder${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
  "LD_PRELOAD=${LD_PRELOAD:+$LD_PRELOAD:}$library")

# A program that is linked statically would ignore the library and sample as it always does. So the
# library must first answer from inside it, with one of these exit statuses.
refused=78
passed=79
status=0
said=$("${with_tombola[@]}" TOMBOLA_CHECK_ONLY=1 "$server" --version 2>&1 </dev/null) || status=$?
if ((status != passed)); then
  [[ -z $said ]] || echo "$said" >&2
  ((status != refused)) || exit 2
  fail "$server does not load llama.cpp as shared libraries, so Tombola cannot sample for it." \
    "Build llama.cpp with -DBUILD_SHARED_LIBS=ON"
fi
exec "${with_tombola[@]}" "$server" "$@"
