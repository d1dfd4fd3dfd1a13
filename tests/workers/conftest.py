import pytest

pytest.register_assert_rewrite("tests.workers.harness", "tests.workers.crowd")

from tests.workers.harness import FAMILIES, Served, start  # noqa: E402


@pytest.fixture(scope="session")
def tiny(tiny_models):
    """The tiny models by family, all in one engine, which reads prompts in small chunks."""
    engine = start(*tiny_models.values(), prompt_chunk=16)
    return {family: Served(engine, name) for family, name in tiny_models.items()}


@pytest.fixture(scope="session", params=FAMILIES)
def served(request, tiny):
    """Each tiny model in turn."""
    return tiny[request.param]
