# shellcheck shell=bash
# Sourced by ./dev: tests of the plug-in and the dialect for vLLM, in the real engine.

vllm_root=$cache/vllm
vllm_python=$vllm_root/bin/python

# vLLM's own list of requirements would bring gigabytes for GPUs. It runs on a CPU without them,
# under Triton's interpreter.
need_vllm() {
  install_beside "$vllm_python" --no-deps vllm==0.35.0
  install_beside "$vllm_python" --requirement "$root/tools/requirements/vllm.txt"
}

test_vllm() {
  need_vllm
  need_wheel
  install_beside "$vllm_python" --no-deps --force-reinstall "$wheel_file"
  export VLLM_TARGET_DEVICE=cpu CUDA_VISIBLE_DEVICES='' TRITON_INTERPRET=1 OMP_NUM_THREADS=1 \
    VLLM_CPU_OMP_THREADS_BIND=nobind VLLM_ENABLE_V1_MULTIPROCESSING=0
  # Every process of a server would otherwise compile vLLM's modules again.
  exec env -u PYTHONDONTWRITEBYTECODE "PYTHONPYCACHEPREFIX=$vllm_root/bytecode" \
    "PYTHONPATH=$root/tests/vllm:$root/tests/engines:$root/tests/python" \
    "$vllm_python" -m pytest -q "$root/tests/vllm" "$@"
}
