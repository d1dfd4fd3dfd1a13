"""Controllers' files for the tests of the registry."""

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from steerline_evaluators.controllers import files
from tests.tiny_controllers import TEXTS, Controllers

ROWS = [{"text": text, "label": label} for label, texts in TEXTS.items() for text in texts]
# A process that trains or scores has a low priority, and the machine may be busy.
TRAINING_SECONDS = 600


@pytest.fixture(scope="session")
def trained(tiny_models, tmp_path_factory):
    return Controllers(tiny_models["gpt2"], False, tmp_path_factory.mktemp("controllers"))


def rewritten(file, copy, card=None, **tensors):
    save_file(load_file(file) | tensors, copy, files.metadata_of(card or files.read_card(file), {}))
    return copy


def in_several_pieces(file, copy):
    return rewritten(file, copy, ballast=np.arange(1_300_000, dtype=np.float32))
