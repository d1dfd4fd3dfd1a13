"""Plug and Play Language Models with bags of words and a discriminator (Dathathri et al. 2020).

Each token starts from the model's own past. The authors' code carries the shifted past forward,
which piles the edits up until the text falls apart.
"""

import math
import tomllib
from collections.abc import Generator, Hashable, Sequence
from functools import lru_cache
from importlib.resources import files
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, linear

from steerline.errors import invalid
from steerline.v1 import methods_pb2
from steerline_evaluators.controllers.labels import label_index
from steerline_workers.engine.model.gradients import Past
from steerline_workers.engine.model.passes import Shift
from steerline_workers.engine.model.vocabulary import Vocabulary
from steerline_workers.engine.transfers import upload
from steerline_workers.methods.base import GradientControl, Group, grouped, spans_of
from steerline_workers.methods.trained import TrainedControl
from steerline_workers.methods.words import spell, tidy

TOPICS = {
    topic: words.split()
    for topic, words in tomllib.loads(
        files(__package__).joinpath("topics.toml").read_text("utf-8")
    ).items()
}
_EPSILON = 1e-15


class Bag:
    """The tokens that count as on topic: a word's first, or the next of one that is under way."""

    def __init__(self, vocabulary: Vocabulary, words: tuple[str, ...], field: str) -> None:
        spellings = {spell(word, vocabulary, field) for word in words}
        following: dict[tuple[int, ...], set[int]] = {}
        for spelling in spellings:
            for size, token in enumerate(spelling):
                following.setdefault(spelling[:size], set()).add(token)
        self._longest = max(map(len, following))
        # After "space", the bag's job is done; it need not go on to "spacecraft".
        self._following = {
            start: sorted(tokens) for start, tokens in following.items() if start not in spellings
        }

    def tokens_after(self, tokens: tuple[int, ...]) -> list[int]:
        starts = (tokens[-size:] for size in range(min(self._longest, len(tokens)), 0, -1))
        return self._following[next((start for start in starts if start in self._following), ())]


_bag = lru_cache(32)(Bag)


class Pplm(GradientControl[methods_pb2.Pplm], TrainedControl[methods_pb2.Pplm]):
    params_type = methods_pb2.Pplm

    @property
    def passes(self) -> int:
        return (4 if self.reads_states else 2) * self.params.iterations + 1

    @property
    def reads_states(self) -> bool:
        return bool(self.params.controller)

    @property
    def batch_key(self) -> Hashable:
        return self.reads_states

    @property
    def _step_size(self) -> float:
        """A heavier loss alone would shorten the step, as `gamma` is over 1."""
        return self.params.step_size * (self.params.label_scale if self.reads_states else 1)

    def prepare(self) -> None:
        params = self.params
        lists = [("pplm.topic", TOPICS[topic]) for topic in params.topic]
        lists += [("pplm.words", list(params.words))] if params.words else []
        lists += [("pplm.bags", list(bag.words)) for bag in params.bags]
        if params.controller:
            self._prepare_discriminator()
        elif params.label or params.HasField("label_scale"):
            raise invalid("pplm: label and label_scale have no effect without a controller")
        elif not lists:
            raise invalid("pplm: give a topic, words, bags or a controller")
        if params.iterations == 1 and params.HasField("kl_scale"):
            raise invalid("pplm.kl_scale: has no effect with one iteration")
        vocabulary = self.request.vocabulary
        self.bags = [_bag(vocabulary, tidy(words, field), field) for field, words in lists]

    def _prepare_discriminator(self) -> None:
        self.controller.require_base(self.request.view.model)
        if self.card.base.encoder_decoder:
            raise invalid("a discriminator needs a decoder-only model")
        weights = self.controller.weights
        self.label = label_index(self.card, self.params.label)
        self.head, self.votes = weights.head, weights.votes

    @classmethod
    def steer(cls, group: Group[Self], past: Past, logits: Tensor) -> Generator[None, None, Tensor]:
        step_size = group.column(lambda method: method._step_size).T
        gamma = group.column(lambda method: method.params.gamma).T
        kl_scale = group.column(lambda method: method.params.kl_scale)
        fusion = group.column(lambda method: method.params.fusion)
        window = group.column(lambda method: method.params.window or math.inf)
        owners, bags, padding = _bag_table(group, logits.device)
        judged = range(len(group.rows)) if group.methods[0].reads_states else ()
        alike = grouped(judged, lambda line: group.methods[line].controller.weights)
        judges = [_Discriminator(group, lines) for lines in alike]
        unsteered = logits.log_softmax(1)

        shift: Shift | None = None
        norms = torch.stack([row.memory.get(cls, past.zeros_by_layer) for row in group.rows], 1)
        for _ in range(group.methods[0].params.iterations):
            steered = past.logits(shift, differentiable=True).log_softmax(1)
            yield
            on_topic = (steered.index_select(0, owners).gather(1, bags) + padding).logsumexp(1)
            probabilities = steered.exp()
            divergence = (probabilities * (steered - unsteered)).sum(1, keepdim=True)
            loss = (kl_scale * divergence).sum() - on_topic.sum()
            if judges:
                states = past.mean_states(probabilities)
                loss = loss + sum(judge.mistake(states, probabilities) for judge in judges)
                yield
            gradient = past.gradient(loss, window)
            norms = torch.maximum(norms, gradient.norm())
            step = gradient * (-step_size / (norms + _EPSILON) ** gamma)
            shift = shift + step if shift else step
            yield

        # In logits, the geometric mean of the two distributions.
        fused = torch.lerp(logits, past.logits(shift), fusion)
        for row, row_norms in zip(group.rows, norms.T, strict=True):
            row.remember(cls, row_norms)
        return fused


class _Discriminator:
    """One controller's, on the `lines` of a group that use it."""

    def __init__(self, group: Group[Any], lines: Sequence[int]) -> None:
        own: Group[Pplm] = Group(
            [group.rows[at] for at in lines], [group.methods[at] for at in lines]
        )
        self._head, self._votes = own.methods[0].head, own.methods[0].votes
        device, texts = self._votes.device, [(*row.request.prompt, *row.tokens) for row in own.rows]
        starts = upload([span.start for span in spans_of(map(len, texts))], device)
        self._cast = embedding_bag(
            upload(np.concatenate(texts), device), self._votes, starts, mode="sum"
        )
        self._lengths = own.per_row([len(text) + 1 for text in texts])
        # Times the text's length, or the next token would count for ever less in its means.
        self._scales = own.column(lambda method: method.params.label_scale) * self._lengths
        self._labels = upload([[method.label] for method in own.methods], device)
        self._lines = upload(lines, device)

    def mistake(self, states: Tensor, probabilities: Tensor) -> Tensor:
        """From the whole group's mean states, and its chances of each next token."""
        votes = self._cast + (probabilities @ self._votes).index_select(0, self._lines)
        logits = linear(states.index_select(0, self._lines), *self._head) + votes / self._lengths
        log_probs: Tensor = logits.log_softmax(1).gather(1, self._labels)
        return -(self._scales * log_probs).sum()


def _bag_table(group: Group[Any], device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """For every bag of every row: the row, the bag's tokens, and -inf where they are padding."""
    owners = [index for index, method in enumerate(group.methods) for _ in method.bags]
    bags = [
        bag.tokens_after(row.tokens)
        for row, method in zip(group.rows, group.methods, strict=True)
        for bag in method.bags
    ]
    table = np.full((len(bags), max(map(len, bags), default=1)), -1)
    for line, tokens in zip(table, bags, strict=True):
        line[: len(tokens)] = tokens
    padding = upload(np.where(table < 0, -np.inf, 0), device, np.float32)
    return upload(owners, device), upload(table.clip(0), device), padding
