"""The CUDA runtime inside the wheel is started only when a sampler asks for a device."""

import os
import subprocess
import sys

PROGRAM = """
import numpy, tombola
sampler = tombola.Sampler(4)
row = numpy.float32([[0, 0, 1, 0]])
print(sampler.sample(row, [sampler.open({"temperature": 0}).sequence]).check().tokens[0])
try:
    tombola.Sampler(4, cuda_device=0)
except tombola.Error as error:
    print(error)
"""


def test_it_samples_with_no_gpu_and_no_compiler_and_refuses_a_device():
    environment = {"PATH": os.devnull, "CUDA_VISIBLE_DEVICES": ""}
    output = subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment, text=True)
    token, refusal = output.splitlines()
    assert token == "2"
    assert "cuda" in refusal.lower()
    assert "has no CUDA back end" not in refusal
