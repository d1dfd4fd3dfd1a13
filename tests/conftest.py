import pytest


@pytest.fixture(scope="session")
def tiny_models(tmp_path_factory):
    """Folders of tiny random models, by family: gpt2, llama, bart, t5 and zh."""
    from tests.tiny_models import build

    return build(tmp_path_factory.mktemp("models"))
