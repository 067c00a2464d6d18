"""Starts an engine's server on loopback, and gives an OpenAI client for it."""

import contextlib
import os
import signal
import socket
import subprocess
import tempfile
import time

import openai

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
START_SECONDS = 600


class EngineServer:
    def __init__(self, command, extras_key, environment=None):
        """`command` gets the address as options. It returns at once; `with` waits until it serves.

        `extras_key` is the object of a request that carries Tombola's parameters.
        """
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        self.extras_key = extras_key
        # No proxy stands between us and loopback, whatever the environment says.
        self.http = openai.DefaultHttpxClient(trust_env=False, timeout=600)
        self.client = openai.OpenAI(
            base_url=f"{self.url}/v1", api_key="none", max_retries=0, http_client=self.http
        )
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [*command, "--host", "127.0.0.1", "--port", str(port)],
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=subprocess.STDOUT,
            env={**os.environ, **(environment or {})},
            start_new_session=True,
        )

    def __enter__(self):
        deadline = time.monotonic() + START_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(openai.APIError):
                self.client.models.list()
                return self
            time.sleep(0.3)
        log = self.log()
        self.__exit__()
        raise RuntimeError(f"the engine did not start:\n{log[-8000:]}")

    def __exit__(self, *_):
        """An engine is several processes, so the whole group is ended."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGTERM)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(10)
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self.http.close()
        self._log.close()

    def log(self):
        size = os.fstat(self._log.fileno()).st_size
        return os.pread(self._log.fileno(), size, 0).decode(errors="replace")

    def complete(self, prompt, extras=None, **fields):
        """The choices of a completion. `fields` may be the engine's as well as OpenAI's."""
        if extras is not None:
            fields[self.extras_key] = extras
        return self.client.completions.create(model=MODEL, prompt=prompt, extra_body=fields).choices

    def text(self, prompt, extras=None, **fields):
        return self.complete(prompt, extras, **fields)[0].text
