import sys
from pathlib import Path

import pytest
import serve_on_cpu  # noqa: F401 (transformers needs its stand-in for torchvision here too)

sys.path.insert(0, str(Path(__file__).parents[1] / "engines"))
pytest.register_assert_rewrite("common_checks")

from sglang_server import OURS, RETRACTING, SglangServer  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="also start the further servers")


def pytest_configure(config):
    config.addinivalue_line("markers", "thorough: starts a server of its own, so needs --thorough")


def pytest_runtest_setup(item):
    if item.get_closest_marker("thorough") and not item.config.getoption("--thorough"):
        pytest.skip("needs --thorough")


@pytest.fixture(scope="session")
def server():
    """It overlaps its steps, reads prompts in chunks, and retracts requests that share a batch."""
    with SglangServer(*OURS, "--chunked-prefill-size", "16", environment=RETRACTING) as started:
        yield started


@pytest.fixture(scope="session")
def stock():
    """Tombola is installed, and not chosen."""
    with SglangServer() as started:
        yield started
