# shellcheck shell=bash
# Sourced by ./dev: tests of the plug-in for SGLang, in the real server.

sglang_root=$cache/sglang
sglang_python=$sglang_root/bin/python

# SGLang's own list of requirements would bring gigabytes for GPUs, and the other two packages'
# lists would bring a second PyTorch.
need_sglang() {
  install_beside "$sglang_python" --no-deps sglang==1.0.1 compressed-tensors==0.18.0 \
    'torchvision==0.28.*'
  install_beside "$sglang_python" --requirement "$root/tools/requirements/sglang.txt"
}

test_sglang() {
  need_sglang
  need_wheel
  install_beside "$sglang_python" --no-deps --force-reinstall "$wheel_file"
  # Each server is three processes, which would all compile SGLang's modules again.
  exec env -u PYTHONDONTWRITEBYTECODE -u PYTHONPATH "PYTHONPYCACHEPREFIX=$sglang_root/bytecode" \
    OMP_NUM_THREADS=1 HF_HUB_DISABLE_TELEMETRY=1 \
    "$sglang_python" -m pytest -q "$root/tests/sglang" "$@"
}
