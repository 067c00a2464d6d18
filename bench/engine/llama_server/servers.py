"""Starts llama-server on loopback, stock or with Tombola, and sends it requests."""

import json
import os
import socket
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

START_SECONDS = 300
# No proxy stands between us and loopback, whatever the environment says.
_opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class Server:
    def __init__(
        self, program: Path, options: Sequence[str], environment: Mapping[str, str] | None = None
    ) -> None:
        """Returns at once, so that several servers can load side by side."""
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [str(program), "--host", "127.0.0.1", "--port", str(port), "--offline", *options],
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=subprocess.STDOUT,
            env={**os.environ, **(environment or {})},
        )

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                _opener.open(f"{self.url}/health").close()
                return
            except OSError:
                time.sleep(0.1)
        raise RuntimeError(f"llama-server did not start:\n{self.log()}")

    def post(self, path: str, body: Mapping[str, Any]) -> tuple[int, Any]:
        """The status, and the answer. That of a stream is the list of its events."""
        request = urllib.request.Request(
            self.url + path, json.dumps(body).encode(), {"Content-Type": "application/json"}
        )
        try:
            with _opener.open(request, timeout=600) as response:
                text = response.read().decode()
        except urllib.error.HTTPError as error:
            with error:
                return error.code, json.load(error)
        except OSError as error:
            raise RuntimeError(f"llama-server did not answer:\n{self.log()[-3000:]}") from error
        if not body.get("stream"):
            return response.status, json.loads(text)
        lines = [line for line in text.split("\n") if line.startswith("data: {")]
        return response.status, [json.loads(line.removeprefix("data: ")) for line in lines]

    def log(self) -> str:
        size = os.fstat(self._log.fileno()).st_size
        return os.pread(self._log.fileno(), size, 0).decode(errors="replace")

    def stop(self) -> int:
        """Returns the exit status. The log can still be read."""
        self._process.terminate()
        try:
            return self._process.wait(60)
        finally:
            self._process.kill()

    def close(self) -> None:
        self.stop()
        self._log.close()
