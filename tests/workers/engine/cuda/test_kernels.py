"""The GPU's kernels and plans, run on the CPU by Triton's interpreter."""

from unittest import mock

import pytest
import torch

from steerline.v1.methods_pb2 import Beam, Cocon, Contrastive, Greedy, Gsum, Pplm, Sample
from steerline_workers.engine.draws import draw, keys_of
from steerline_workers.engine.model import loading
from steerline_workers.engine.model.model import Model
from steerline_workers.engine.rows import Request, Row
from tests.workers.harness import DEVICE, LONG, Served, ask, start

pytestmark = pytest.mark.skipif(DEVICE != "cpu", reason="a GPU runs the real kernels")
pytest.importorskip("triton")

from steerline_workers.engine.cuda.draws import draw_in_one_kernel  # noqa: E402
from steerline_workers.engine.cuda.model import CudaModel  # noqa: E402


class Interpreted(CudaModel):
    open = Model.open


@pytest.mark.parametrize("family", ["llama", "t5"])
def test_prompts_forks_trials_and_gradients_equal_the_oracles(tiny_models, family):
    with (
        mock.patch.object(loading, "model_type", lambda device: Interpreted),
        mock.patch("steerline_workers.engine.model.trial._MOST_TOKENS", 6),
    ):
        served = Served(start(tiny_models[family], prompt_chunk=20))
    pplm = Pplm(words=["cat"], step_size=1, gamma=1, iterations=2)
    remembering = Cocon(controller="block", content=["cat", "a"], strength=[1, 2])
    if served.info.encoder_decoder:
        remembering = Gsum(controller="guided", guidance=["cat"])
    served.check([
        ask("The cat", Greedy(), remembering, max_tokens=2),
        ask(LONG, Contrastive(k=3), max_tokens=3),
        ask("The cat", Beam(beams=2), max_tokens=4),
        ask("a", Sample(), n=2, max_tokens=3),
        ask("a dog", Greedy(), pplm, max_tokens=2),
    ])  # fmt: skip


@pytest.mark.parametrize("top_p", [None, 0.9, 0.2, 1e-9])
def test_the_kernel_draws_the_same_tokens_as_the_cpu(top_p):
    torch.manual_seed(0)
    weights = (3 * torch.randn(8, 150 * 128)).softmax(1)
    rows = [Row(Request(None, 1, 0, 1, seed, {}, None), 0, None) for seed in range(8)]
    top_p = top_p and torch.full((8, 1), top_p)
    drawn = draw_in_one_kernel(weights, torch.tensor(keys_of(rows)), top_p)
    assert drawn.equal(draw(weights, rows, top_p))


@pytest.mark.parametrize("weight", [0, torch.nan])
def test_a_row_with_nothing_to_draw_ends_on_a_token_that_exists(weight):
    weights = torch.full((1, 256), float(weight))
    assert 0 <= draw_in_one_kernel(weights, torch.tensor([1]), torch.tensor([[0.5]])) < 256
