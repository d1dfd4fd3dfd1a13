"""A layer is compiled once for all layers and sizes, which can be counted with no GPU."""

from functools import partial
from unittest import mock

import pytest
import torch

from steerline_workers.engine.cuda.graphs import compiled_layers
from steerline_workers.engine.model import layers
from steerline_workers.engine.model.families import DecoderOnly
from steerline_workers.engine.model.loading import load_stock


class Unattended:
    def attend(self, layer, query, key, value, scale):
        return query.new_zeros(query.shape)


@pytest.mark.parametrize("name", ["gpt2", "llama"])
@torch.inference_mode()
def test_all_layers_and_sizes_share_one_compilation(tiny_models, name):
    stock, parts = load_stock(tiny_models[name]), []
    for path, module in stock.named_modules():
        module.path = path
    family = DecoderOnly(stock)
    # Neither is for a GPU.
    with (
        mock.patch("torch.backends.mkldnn.is_available", lambda: False),
        mock.patch.object(layers, "_shorten_calls"),
    ):
        layers.speed_up(family.body, "float32")
    counting = partial(torch.compile, backend=lambda graph, _: parts.append(graph) or graph.forward)
    torch.compiler.reset()
    with mock.patch("torch.compile", counting), compiled_layers(family.decoder):
        for size in (1024, 32, 2):
            family.decode(*[torch.zeros(size, dtype=torch.long)] * 2, Unattended())
    # The first norm, the products before attention and after it, and the rest.
    assert len(parts) == 4
