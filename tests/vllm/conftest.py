import os

import pytest

pytest.register_assert_rewrite("common_checks")
os.environ["TOMBOLA_VLLM"] = "1"
# These keep vLLM from reporting its use, and from opening a socket to find its own address.
os.environ.update(VLLM_NO_USAGE_STATS="1", DO_NOT_TRACK="1", HF_HUB_DISABLE_TELEMETRY="1")
os.environ.update(VLLM_HOST_IP="127.0.0.1", GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    import tiny_model  # Its imports read the variables above.

    return tiny_model.save(tmp_path_factory.mktemp("model"))
