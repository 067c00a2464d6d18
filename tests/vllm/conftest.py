import os

import pytest
import tiny_model

pytest.register_assert_rewrite("common_checks")
os.environ["TOMBOLA_VLLM"] = "1"


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return tiny_model.save(tmp_path_factory.mktemp("model"))
