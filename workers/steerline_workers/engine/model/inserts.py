"""Trained layers that run between a model's own. Training and the engine both use these.

States are [..., size], and queries, keys and values [..., heads, head size]. Where keys are kept,
and which of them a query sees, is left to the caller's `Attend`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, rms_norm, scaled_dot_product_attention

from steerline_evaluators.controllers.files import INSERTS

Attend = Callable[[Tensor], Tensor]
"""From queries to their weighted values, with scores over the root of the head size."""
Change = Callable[[Tensor], Tensor]


class Remembered(NamedTuple):
    keys: Tensor
    values: Tensor

    def attend(self, bias: Tensor | None, queries: Tensor) -> Tensor:
        """On padded lines, [lines, places, heads, size]. `bias` is [lines, 1, queries, keys]."""
        query, key, value = (part.transpose(1, 2) for part in (queries, *self))
        return scaled_dot_product_attention(query, key, value, bias).transpose(1, 2)


class Projection(nn.Module):
    def __init__(self, size: int, heads: int, width: int) -> None:
        super().__init__()
        self._heads = heads
        self.key, self.value = nn.Linear(size, width), nn.Linear(size, width)

    def forward(self, states: Tensor) -> Remembered:
        parts = (project(states) for project in (self.key, self.value))
        return Remembered(*(part.unflatten(-1, (self._heads, -1)) for part in parts))


class Attention(nn.Module):
    def __init__(self, size: int, heads: int, width: int) -> None:
        super().__init__()
        self._heads = heads
        self.gain = nn.Parameter(torch.ones(size))
        self.query, self.output = nn.Linear(size, width), nn.Linear(width, size)
        self.remember = Projection(size, heads, width)

    def forward(self, states: Tensor, attend: Attend) -> Tensor:
        """What it adds to the states."""
        queries = self.query(_unit(states) * self.gain).unflatten(-1, (self._heads, -1))
        added: Tensor = self.output(attend(queries).flatten(-2))
        return added


class Block(nn.Module):
    """A transformer block that starts as the identity.

    It works on standardised states, as a few of a model's units are huge and nearly constant.
    """

    mean: Tensor
    spread: Tensor

    def __init__(self, size: int, heads: int) -> None:
        super().__init__()
        self.attention = Attention(size, heads, size // heads * heads)
        self.wide, self.narrow = nn.Linear(size, 2 * size), nn.Linear(2 * size, size)
        for parameter in (*self.attention.output.parameters(), *self.narrow.parameters()):
            nn.init.zeros_(parameter)
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("spread", torch.ones(size))

    def calibrate(self, states: Tensor) -> None:
        self.mean, self.spread = states.mean(0), states.std(0, correction=0).clamp_min(1e-3)

    def standard(self, states: Tensor) -> Tensor:
        return _unit((states - self.mean) / self.spread)

    def remember(self, states: Tensor) -> Remembered:
        remembered: Remembered = self.attention.remember(self.standard(states))
        return remembered

    def forward(self, states: Tensor, attend: Attend) -> Tensor:
        attended: Tensor = self.attention(self.standard(states), attend)
        states = states + self.spread * attended
        added: Tensor = self.narrow(gelu(self.wide(self.standard(states))))
        return states + self.spread * added

    def encode(self, states: Tensor, bias: Tensor | None = None) -> Tensor:
        """Lets each place of a line see the whole line."""
        return self.forward(states, lambda queries: self.remember(states).attend(bias, queries))


class Inserts(nn.Module):
    def export(self) -> dict[str, Tensor]:
        return {INSERTS + name: each.half() for name, each in self.state_dict().items()}

    def loaded(self, tensors: Mapping[str, Tensor]) -> Self:
        own = {n.removeprefix(INSERTS): t for n, t in tensors.items() if n.startswith(INSERTS)}
        shapes = [{n: t.shape for n, t in each.items()} for each in (own, self.state_dict())]
        if shapes[0] != shapes[1]:
            raise ValueError("its own layers have other shapes")
        self.load_state_dict(own, assign=True)
        return self.requires_grad_(False)


class Conditioner(Inserts):
    """CoCon's block, which follows one of a decoder's and also attends to some content."""

    def __init__(self, size: int, heads: int, after: int) -> None:
        super().__init__()
        self.after = after
        self.block = Block(size, heads)
        self.content = Projection(size, heads, size // heads * heads)

    def remember_content(self, states: Tensor) -> Remembered:
        remembered: Remembered = self.content(self.block.standard(states))
        return remembered


class GuidanceLayers(Inserts):
    """GSum's: a top layer for each input, and in each decoder layer attention to the guidance."""

    def __init__(self, size: int, heads: int, width: int, layers: int) -> None:
        super().__init__()
        self.source_top, self.guidance_top = Block(size, heads), Block(size, heads)
        self.attentions: Any = nn.ModuleList(Attention(size, heads, width) for _ in range(layers))


def tag_logits(states: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """From an encoder's output, whether each token belongs in the guidance."""
    return (_unit(states.float()) * weight[0]).sum(-1) + bias


def blocks_of(decoder: nn.Module) -> list[Any]:
    return list(next(each for each in decoder.modules() if isinstance(each, nn.ModuleList)))


def self_attention_ends(decoder: nn.Module) -> list[nn.Module]:
    """In each layer of BART's decoder or T5's, the module that cross-attention follows."""
    return [getattr(b, "self_attn_layer_norm", None) or b.layer[0] for b in blocks_of(decoder)]


@contextmanager
def followed(changes: Sequence[tuple[nn.Module, Change]]) -> Iterator[None]:
    """Changes these modules' output states for a while.

    Not by torch's hooks, which the engine's layers skip so as to cost a plain pass nothing.
    """
    before = [(module, type(module)) for module, _ in changes]
    for module, change in changes:
        stock: Any = type(module)
        if "_changes" not in vars(module):
            module.__class__ = _changing(stock)
        vars(module).setdefault("_changes", []).append(change)
    try:
        yield
    finally:
        for module, stock in before:
            module.__class__ = stock
            vars(module).pop("_changes", None)


@cache
def _changing(stock: Any) -> type[nn.Module]:
    def call(self: nn.Module, *arguments: Any, **options: Any) -> Any:
        output = stock.__call__(self, *arguments, **options)
        states = output if isinstance(output, Tensor) else output[0]
        for change in vars(self)["_changes"]:
            states = change(states)
        return states if isinstance(output, Tensor) else (states, *output[1:])

    return type(stock.__name__, (stock,), {"__call__": call})


def _unit(states: Tensor) -> Tensor:
    return rms_norm(states, states.shape[-1:], eps=1e-6)
