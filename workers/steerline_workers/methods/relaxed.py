"""A text of fixed length as a point on the vocabulary's simplex for each token.

Models see only one token of each point, and gradients pass straight through that choice. So a text
is read again only when one of those tokens has changed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from steerline_workers.engine.model.model import Model
from steerline_workers.engine.model.whole import Text, WholePass, in_passes
from steerline_workers.engine.tracks import Track
from steerline_workers.engine.transfers import upload
from steerline_workers.methods.base import grouped
from steerline_workers.methods.constraint import Term
from steerline_workers.methods.trained import slice_tokens


class Frame(NamedTuple):
    """The tokens around a text that never change: a forced first one, and the end mark."""

    head: tuple[int, ...]
    tail: tuple[int, ...]


class Likelihood(NamedTuple):
    log_probs: list[float]
    """Of each token, with those of the frame."""
    table: Tensor
    """Of each token that could stand in each free place."""
    gradient: Tensor
    """That of the mean surprise to the free places' embeddings."""


@dataclass(eq=False)
class Relaxed:
    tokens: tuple[int, ...]
    frame: Frame
    terms: Sequence[Term]
    multipliers: list[float]
    weights: Tensor | None = None
    """Their logarithms, [places, vocabulary], up to a constant. None is uniform."""
    likelihood: Likelihood | None = None
    measures: dict[Term, tuple[float, list[Tensor]]] = field(default_factory=dict)
    """Each term's value and gradients."""

    @property
    def framed(self) -> tuple[int, ...]:
        return (*self.frame.head, *self.tokens, *self.frame.tail)

    @property
    def values(self) -> list[float]:
        return [self.measures[term][0] for term in self.terms]

    def change_one_token(self) -> None:
        """The one that its rival leads by most. A gradient says little of two changes at once."""
        assert self.weights is not None
        best, rivals = self.weights.max(1)
        own = self.weights.gather(1, upload(self.tokens, best.device)[:, None])[:, 0]
        at = int((best - own).argmax())
        if (rival := int(rivals[at])) != self.tokens[at]:
            self.tokens = (*self.tokens[:at], rival, *self.tokens[at + 1 :])
            self.likelihood, self.measures = None, {}


def read(model: Model, texts: Sequence[tuple[Relaxed, Track]]) -> Iterator[None]:
    """Gives the texts what they lack, a pass at a time."""
    size = slice_tokens(model.device)
    unread = [pair for pair in texts if not pair[0].likelihood]
    for batch in in_passes(unread, _as_text, size):
        yield from _read_likelihoods(model, batch)
    lacking = [
        (text, term) for text, _ in texts for term in text.terms if term not in text.measures
    ]
    for alike in grouped(lacking, lambda pair: pair[1].batch_key):
        for pairs in in_passes(alike, lambda pair: Text(pair[0].tokens), size):
            terms = [term for _, term in pairs]
            values, gradients = terms[0].measure(terms, [text.tokens for text, _ in pairs])
            for (text, term), value, *own in zip(pairs, values.tolist(), *gradients, strict=True):
                text.measures[term] = value, [each[: len(text.tokens)] for each in own]
            yield


def gradients(
    model: Model, texts: Sequence[Relaxed], pulls: Sequence[Sequence[float]]
) -> list[Tensor]:
    """To each text's points, of its mean surprise plus its terms, each times its pull."""
    own, foreign = [], []
    for text, factors in zip(texts, pulls, strict=True):
        assert text.likelihood
        total, others = text.likelihood.gradient.clone(), []
        for term, factor in zip(text.terms, factors, strict=True):
            for gradient, table in zip(text.measures[term][1], term.tables, strict=True):
                if table is None:
                    total.add_(gradient, alpha=factor)
                elif factor:
                    others.append((factor * gradient, table))
        own.append(total)
        foreign.append(others)
    found = list(model.embedding_dots(torch.cat(own)).split([len(each) for each in own]))
    for text, total, others in zip(texts, found, foreign, strict=True):
        assert text.likelihood
        total.sub_(text.likelihood.table, alpha=1 / len(text.framed))
        for gradient, table in others:
            total.addmm_(gradient, table.T)
    return found


def _as_text(pair: tuple[Relaxed, Track]) -> Text:
    text, track = pair
    tokens = track.opening[-1], *text.framed[:-1]
    return Text(tokens, track.slots[: track.length - 1], track.source, track.view.adapters)


def _read_likelihoods(model: Model, batch: Sequence[tuple[Relaxed, Track]]) -> Iterator[None]:
    whole = WholePass(model, list(map(_as_text, batch)))
    whole.embeddings.requires_grad_()
    states = whole.states()
    log_probs = model.output_layer(states.detach()).log_softmax(1)
    yield
    targets = upload([token for text, _ in batch for token in text.framed], model.device)[:, None]
    picked = log_probs.gather(1, targets)
    to_logits = log_probs.exp().scatter_(1, targets, picked.expm1())
    to_states = model.output_layer.multiply_transposed(to_logits)
    (to_embeddings,) = torch.autograd.grad(states, whole.embeddings, to_states)
    parts = (each.split(whole.lengths) for each in (picked[:, 0], log_probs, to_embeddings))
    for (text, _), own, table, gradient in zip(batch, *parts, strict=True):
        free = slice(len(text.frame.head), len(text.frame.head) + len(text.tokens))
        # A token is read one place after the one that predicts it, and a last one is never read.
        gradient = torch.nn.functional.pad(gradient.float(), (0, 0, -1, 1))[free] / len(own)
        text.likelihood = Likelihood(
            own.tolist(), table[free, : model.vocabulary.size].clone(), gradient
        )
    yield
