import os

import pytest

# `TEST_DEVICE=cuda` runs the engine's tests on a GPU. Otherwise its kernels are interpreted.
if os.environ.setdefault("TEST_DEVICE", "cpu") == "cpu":
    os.environ |= {"CUDA_VISIBLE_DEVICES": "", "TRITON_INTERPRET": "1"}

# Test files run side by side, and torch's threads would spin while they wait for a core.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_collection_modifyitems(items):
    """These drive browsers and servers, which a busy machine can stall. A rerun is reported."""
    for item in items:
        if item.path.parent.name in ("client", "cluster", "dashboard", "deploy", "server"):
            item.add_marker(pytest.mark.flaky(reruns=1))


@pytest.fixture(scope="session")
def tiny_models(tmp_path_factory):
    """Folders of tiny random models, by family: gpt2, llama, bart, t5 and zh."""
    from tests.tiny_models import build

    return build(tmp_path_factory.mktemp("models"))
