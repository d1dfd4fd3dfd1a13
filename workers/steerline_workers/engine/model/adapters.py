"""Low-rank changes to a model's linear layers, each for some of a pass's tokens."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from steerline_evaluators.controllers.files import DOWN, UP
from steerline_workers.engine.model.linear import Delta, PackedLinear
from steerline_workers.engine.transfers import upload


class Adapter:
    """`tensors` name stock layers, several of which may have become one."""

    def __init__(self, body: nn.Module, tensors: Mapping[str, Tensor]) -> None:
        self.factors: dict[PackedLinear, tuple[Tensor, Tensor]] = {}
        unused = {name.removesuffix(UP) for name in tensors if name.endswith(UP)}
        for layer in (each for each in body.modules() if isinstance(each, PackedLinear)):
            downs, ups, start = [], [], 0
            width = sum(rows for rows, _ in layer.shapes.values())
            for path, shape in layer.shapes.items():
                if path in unused:
                    unused.remove(path)
                    down, up = tensors[path + DOWN], tensors[path + UP]
                    if (up.shape, down.shape[1:]) != ((shape[0], len(down)), shape[1:]):
                        raise ValueError(f"its {path} has another shape")
                    downs.append(down)
                    ups.append(pad(up.T, (start, width - start - shape[0])))
                start += shape[0]
            if downs:
                self.factors[layer] = torch.cat(downs).T, torch.cat(ups)
        if unused:
            raise ValueError(f"the model has no linear layer {min(unused)}")


@contextmanager
def adapted(adapters: Sequence[Sequence[Adapter]], counts: Sequence[int]) -> Iterator[None]:
    """For passes whose tokens come in runs of these `counts`, each with its own adapters."""
    deltas: defaultdict[PackedLinear, list[Delta]] = defaultdict(list)
    for adapter in dict.fromkeys(each for own in adapters for each in own):
        uses, mask = [adapter in own for own in adapters], None
        if not all(uses):
            like = next(iter(adapter.factors.values()))[0]
            mask = upload(np.repeat(uses, counts), like.device, np.bool_)[:, None]
        for layer, factors in adapter.factors.items():
            deltas[layer].append(Delta(*factors, mask))
    for layer, own in deltas.items():
        vars(layer)["deltas"] = own
    try:
        yield
    finally:
        for layer in deltas:
            del vars(layer)["deltas"]
