"""Tries a model on a short text, stock and in the engine, to see whether the two agree."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from steerline_workers.engine.model.cache import Geometry
from steerline_workers.engine.model.feeds import Feed
from steerline_workers.engine.model.model import Model
from steerline_workers.engine.model.slots import NO_SLOTS
from steerline_workers.engine.model.vocabulary import Vocabulary

_TEXT = (
    "The ferry left the harbour twenty minutes late, and nobody on board seemed to mind. A nurse "
    "going home after a night shift slept against the window. Two engineers argued about whether "
    "the new bridge, which had cost the city 340 million so far, would open before the election. "
    "When the fog lifted, the captain pointed out a colony of seals on the rocks. Prices on the "
    "island have doubled since 2015, he said, but the school still has only one teacher. "
    "渡轮到岸以后，大家排队买了热茶。"
)
_MOST_TOKENS = 96


class Difference(NamedTuple):
    """Between the engine's logits and the stock model's."""

    largest: float
    relative: float
    """The typical error, as a share of how much a step's logits differ from each other."""
    changed: float
    """The share of steps whose top token it changes."""


class Trial:
    """What the stock model gives for the text. It must be made before any layer is swapped."""

    def __init__(self, stock: Any, vocabulary: Vocabulary) -> None:
        context = getattr(stock.config, "max_position_embeddings", _MOST_TOKENS)
        tokens = vocabulary.encode(_TEXT, closed=False)[: min(context, _MOST_TOKENS)]
        self._source: list[int] = []
        inputs = {"input_ids": tokens}
        if stock.config.is_encoder_decoder:
            self._source = tokens[len(tokens) // 2 :]
            tokens = [stock.generation_config.decoder_start_token_id, *tokens[:-1]]
            inputs = {"input_ids": self._source, "decoder_input_ids": tokens}
        self._tokens = tokens
        self.slots_needed = len(self._tokens) + len(self._source)

        states: list[Tensor] = []
        with stock.get_output_embeddings().register_forward_pre_hook(
            lambda _, arguments: states.append(arguments[0][0])
        ):
            tensors = {
                name: torch.tensor([ids], device=stock.device) for name, ids in inputs.items()
            }
            output = stock(**tensors, use_cache=True)
        if output.cache is None:
            raise ValueError("it is not a text generator: it keeps no past")
        self._logits: Tensor = output.logits[0, :, : vocabulary.size].float()
        # A first token's state is unlike the rest.
        self.mean_state = states[0][1:].mean(0)
        self._cached = getattr(output.cache, "self_attention_cache", output.cache).layers

    def geometry(self, heads: int) -> Geometry:
        layers, keys = len(self._cached), self._cached[0].keys
        _, key_heads, _, head_size = keys.shape
        return Geometry(layers, heads, key_heads, head_size, len(self.mean_state), keys.dtype)

    def compare(self, model: Model) -> Difference:
        logits = forced_logits(model, self._tokens, self._source)
        errors = logits - self._logits
        # A top token changes where the error in its lead exceeds the lead. Counting such steps
        # would take thousands of tokens; the mean error and the density of small leads take few.
        best, ids = self._logits.topk(2)
        leads, engine_leads = -best.diff(), -logits.gather(1, ids).diff()
        density = 0.2 / leads.quantile(0.2)
        changed = (engine_leads - leads).abs().mean() / 2 * density
        relative = (errors.var(1).mean() / self._logits.var(1).mean()).sqrt()
        return Difference(float(errors.abs().max()), float(relative), float(changed))


@torch.inference_mode()
def forced_logits(model: Model, tokens: Sequence[int], source: Sequence[int]) -> Tensor:
    """The logits after each token: for the first few as a prompt, for the rest as new tokens."""
    reserved = model.cache.reserve(len(tokens) + len(source))
    seen = reserved[len(tokens) :] if source else NO_SLOTS
    if source:
        _store_source_at_once(model, Feed(source, seen))
    opening = len(tokens) // 4
    states = model.read([Feed(tokens, reserved[: len(tokens)], seen)])[0][:opening].clone()
    feeds = [Feed([tokens[i]], reserved[: i + 1], seen) for i in range(opening, len(tokens))]
    later, ends = model.read(feeds)
    model.cache.release(reserved)
    return model.output_layer(torch.cat((states, later[ends])))[:, : model.vocabulary.size]


def _store_source_at_once(model: Model, source: Feed) -> None:
    layers = model.encode([source])
    try:
        while True:
            next(layers)
    except StopIteration as done:
        model.store_source(done.value[0], source.slots)
