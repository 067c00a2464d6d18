"""Running out of memory while serving gives errors, and never ends the process."""

import subprocess
import sys

import pytest

# The cap comes after the runtime has started, so that its threads first need memory under it.
SERVE_UNDER_A_CAP = """
import resource, sys
import numpy as np
import tombola

size = 50_000
random = np.random.default_rng(0)
logits = random.standard_normal((16, size), dtype=np.float32)
prompt = random.integers(0, size, 20_000)
params = {"repetition_penalty": 1.1, "dry_multiplier": 0.8, "n": 16}
sampler = tombola.Sampler(size, runtime=tombola.Runtime(2), max_sequences=65_536)
with open("/proc/self/statm") as statm:
    mapped = int(statm.read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (mapped + (int(sys.argv[1]) << 20), -1))

errors = 0
for _ in range(4096):
    try:
        sampler.post(logits, sampler.open(params, prompt).sequences)
        while events := sampler.receive():
            errors += bool(events.finished.any())
    except (MemoryError, tombola.Error):
        errors += 1
    if errors > 20:
        break
resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
# This would wait for ever if a row that has ended still counted as in flight.
while sampler.receive():
    pass
print("ran out" if errors > 20 else "never ran out")
"""


@pytest.mark.parametrize("mebibytes", [2, 3, 4, 5, 6, 8, 16, 40, 100])
def test_a_cap_on_memory_gives_errors(mebibytes):
    command = [sys.executable, "-c", SERVE_UNDER_A_CAP, str(mebibytes)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stdout) == (0, "ran out\n"), result.stderr
