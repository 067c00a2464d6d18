#!/bin/sh
# The exit statuses of `tombola replay`. The argument is the command.
set -u
tombola=$1
good='{"logits": [1, 2]}'

expect() {
  wanted=$1
  input=$2
  shift 2
  printf '%s\n' "$input" | "$tombola" "$@" >/dev/null 2>&1
  status=$?
  if [ "$status" -ne "$wanted" ]; then
    echo "tombola $*: exit status $status, not $wanted"
    exit 1
  fi
}

expect 0 "$good" replay -
expect 0 "$good" replay --device cpu --workers 2 --isa scalar /dev/stdin
expect 1 '{"logits": ["nan"]}' replay -
expect 2 "$good"
expect 2 "$good" replay
expect 2 "$good" replay --isa sse -
expect 2 "$good" replay --workers -1 -
expect 2 "$good" replay "$0.absent"
expect 2 "$good" replay .
CUDA_VISIBLE_DEVICES='' && export CUDA_VISIBLE_DEVICES
expect 2 "$good" replay --device cuda -
