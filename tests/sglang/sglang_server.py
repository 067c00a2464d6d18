"""Starts SGLang on the CPU, and calls its own `/generate` beside the OpenAI API."""

import json
import sys
from pathlib import Path

import dill
from engine_server import MODEL, EngineServer

OURS = ("--sampling-backend", "tombola")
# SGLang's own switch for tests: every fifth step, it retracts a request if several are running.
RETRACTING = {"SGLANG_TEST_RETRACT": "1", "SGLANG_TEST_RETRACT_INTERVAL": "5"}

COMMAND = [
    *(sys.executable, str(Path(__file__).with_name("serve_on_cpu.py")), "--model-path", MODEL),
    *("--device", "cpu", "--dtype", "float32", "--attention-backend", "torch_native"),
    *("--context-length", "512", "--max-total-tokens", "2048", "--enable-custom-logit-processor"),
    *("--sleep-on-idle", "--skip-server-warmup"),
]
ENVIRONMENT = {
    # These keep it from reporting, and from opening a socket beyond loopback.
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "SGLANG_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "SGLANG_USE_CPU_ENGINE": "1",
    "CUDA_VISIBLE_DEVICES": "",
    "TORCHDYNAMO_DISABLE": "1",
    "OMP_NUM_THREADS": "1",
}


def scaling_by(factor):
    """A `custom_logit_processor`. It is a local class, so dill sends its code and not its name."""

    class Scale:
        supports_uncommitted_output_ids = True

        def __call__(self, logits, _params):
            return logits * factor

    return json.dumps({"callable": dill.dumps(Scale, recurse=True).hex()})


class SglangServer(EngineServer):
    def __init__(self, *options, environment=None):
        super().__init__([*COMMAND, *options], "custom_params", ENVIRONMENT | (environment or {}))

    def post(self, text, params, **fields):
        body = {"text": text, "sampling_params": params, **fields}
        return self.http.post(f"{self.url}/generate", json=body)

    def generate(self, text, params, **fields):
        """With lists, the requests arrive together, and so share their steps."""
        response = self.post(text, params, **fields)
        assert response.status_code == 200, response.text
        return response.json()

    def tokens(self, text, params, **fields):
        """The tokens for each of the `params`, all with one prompt and in one batch."""
        return [
            each["output_ids"] for each in self.generate([text] * len(params), params, **fields)
        ]

    def info(self):
        return self.http.get(f"{self.url}/server_info").json()
