import pytest

from tests.evaluators.scoring import Scoring


@pytest.fixture(scope="session")
def tiny_scorers(tmp_path_factory):
    """Settings for tiny random scorers that read 32 tokens, by name."""
    from tests.evaluators.tiny_scorers import build

    return build(tmp_path_factory.mktemp("scorers"))


@pytest.fixture(scope="session")
def tiny(tiny_scorers):
    return Scoring(scorers=tiny_scorers)
