"""What would end an engine on a GPU, or keep its memory, brought about on any device."""

import gc
import weakref
from unittest import mock

import pytest
import torch
from safetensors.torch import load_file, save

from steerline.errors import unable
from steerline.v1.methods_pb2 import Cocon, Ctrl, Greedy, MmiRerank, Prefix, Rerank, Sample, Tuned
from steerline_evaluators.controllers import files
from steerline_evaluators.scorers.pool import Scorers
from steerline_workers.engine import controllers, library
from steerline_workers.engine.model.cache import Cache
from steerline_workers.engine.model.loading import load_stock
from tests.tiny_controllers import shelve
from tests.workers.harness import SHELF, Served, ask, start

PREFIXED = ask("a", Greedy(), Prefix(controller="prefixes", label="sky"))


@pytest.fixture
def served(tiny):
    """It runs one row, and holds one tuned model."""
    served = Served(start(tiny["gpt2"].name, max_rows=1, max_tuned_models=1))
    served.controllers = tiny["gpt2"].controllers
    return served


@pytest.fixture
def no_collections():
    gc.freeze()
    gc.disable()
    yield
    gc.enable()
    gc.unfreeze()


@pytest.mark.parametrize("short", [(Cache, "fill"), (controllers, "load_file")])
def test_a_request_whose_prefix_finds_no_memory_fails_alone(served, short):
    with mock.patch.object(*short, side_effect=torch.OutOfMemoryError):
        before, failed, after = served.together([ask("a", Greedy()), PREFIXED, ask("a", Greedy())])
    assert failed.outcome.code == "RESOURCE_EXHAUSTED"
    assert before.reply.outputs == after.reply.outputs
    served.check([PREFIXED])


def test_a_tuned_model_is_freed_when_it_gives_way(served, no_collections):
    opened, open_tuned = weakref.WeakSet(), library.open_tuned

    def in_a_cycle(model, *others):
        # As its graphs put it on a GPU.
        model.itself = model
        opened.add(model)
        return open_tuned(model, *others)

    with mock.patch.object(library, "open_tuned", in_a_cycle):
        served.run(ask("a", Tuned(controller="answers")))
        served.run(ask("a", Ctrl(controller="whole", label="sky")))
    assert [model.name for model in opened] == ["whole"]


def test_a_load_that_fails_keeps_nothing(served, no_collections):
    loaded = []

    def half_way(*_):
        weights = torch.zeros(1)
        loaded.append(weakref.ref(weights))
        raise unable("no room")

    with mock.patch.object(Scorers, "classifier", half_way):
        rerank = Rerank(controller="head", label="sky", candidates=2)
        (call,) = served.together([ask("a", Greedy(), rerank, max_tokens=2)])
    assert call.outcome.message == "no room"
    assert [each() for each in loaded] == [None]


@pytest.mark.parametrize(
    ("name", "field", "control"),
    [
        ("block", "content_start", Cocon(controller="odd", content=["cat"])),
        ("backward", "source_end", MmiRerank(controller="odd")),
    ],
)
def test_a_cards_token_that_the_model_lacks_never_reaches_it(tiny, name, field, control):
    served = tiny["gpt2"]
    card = files.read_card(file := served.controllers[name])
    setattr(card, field, 1 << 20)
    served.controllers["odd"] = shelve(
        save(load_file(file), files.metadata_of(card, {})), SHELF.name
    )
    assert "no embedding" in served.refusal(ask("a", Sample(), control))


def test_no_kernels_are_fetched_from_the_hub(tiny_models):
    assert not load_stock(tiny_models["llama"]).use_kernels
