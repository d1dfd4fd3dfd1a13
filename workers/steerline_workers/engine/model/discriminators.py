"""Learning to Write's four discriminators. Training and serving share them.

Each reads fixed token vectors, and gives the log-odds that a text so far is good writing.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from steerline_evaluators.controllers.reading import padded

MOST_TOKENS = 128
"""They read the latest so many of a prompt, and of a text."""
_HIDDEN = 16
_NO_PAIR = 20.0


class Words(NamedTuple):
    """Texts, padded on the right."""

    vectors: Tensor
    """At unit length, and 0 at the padding."""
    present: Tensor
    closes: Tensor
    """Whether a token ends a sentence."""


class Repetition(nn.Module):
    """A recurrent network over each token's highest cosine with an earlier one."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.reader, self.verdict = nn.GRU(2, _HIDDEN, batch_first=True), nn.Linear(_HIDDEN, 1)

    def forward(self, prompt: Words, text: Words) -> Tensor:
        cosines = (text.vectors @ text.vectors.mT).tril(-1)
        # Where the tokens before them match too, a phrase is coming round again.
        pairs = cosines * pad(cosines, (1, -1, 1, -1))
        states = self.reader(torch.stack((cosines.amax(2), pairs.amax(2)), 2))[0]
        # A sum, as each repeat adds to the evidence.
        odds: Tensor = self.verdict(states)[..., 0]
        return (odds * text.present).sum(1) / 4


class Entailment(nn.Module):
    """The least log-odds that a sentence is neutral to an earlier one, by aligning their tokens."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.importance = nn.Linear(size, 1)
        self.verdict = nn.Sequential(nn.Linear(3, _HIDDEN), nn.Tanh(), nn.Linear(_HIDDEN, 1))

    def forward(self, prompt: Words, text: Words) -> Tensor:
        closes = torch.cat((prompt.closes, text.closes), 1).long()
        sentences = closes.cumsum(1) - closes
        own, count = sentences[:, -text.closes.shape[1] :], int(sentences.max()) + 1
        cosines = text.vectors @ torch.cat((prompt.vectors, text.vectors), 1).mT
        aligned = cosines.new_zeros(*own.shape, count)
        aligned.scatter_reduce_(2, sentences[:, None].expand_as(cosines), cosines, "amax")
        numbers = torch.arange(count, device=own.device)
        members = (own[:, None] == numbers[:, None]) * text.present[:, None]
        weights = members * self.importance(text.vectors).sigmoid().mT
        # [texts, sentence, earlier sentence].
        total = weights.sum(2, keepdim=True).expand(-1, -1, count)
        shares = [weights @ each / (total + 1) for each in (aligned, aligned**4)]
        odds: Tensor = 4 * self.verdict(torch.stack((*shares, total.log1p()), 3))[..., 0]
        is_pair = members.any(2, keepdim=True) & (numbers < numbers[:, None])
        return odds.where(is_pair, _NO_PAIR).amin((1, 2))


class Relevance(nn.Module):
    """Compares the prompt with the text, each pooled under a convolution's weights."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.gate, self.verdict = nn.Conv1d(size, 1, 3, padding=1), nn.Linear(2, 1)

    def forward(self, prompt: Words, text: Words) -> Tensor:
        ours, theirs = (
            normalize(((4 * self.gate(each.vectors.mT)).sigmoid() @ each.vectors)[:, 0])
            for each in (prompt, text)
        )
        features = 10 * (ours * theirs).sum(1), text.present.sum(1).log1p()
        odds: Tensor = self.verdict(torch.stack(features, 1))[:, 0]
        return odds


class Style(nn.Module):
    """A layer on the text's pooled vectors."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.verdict = nn.Linear(size, 1)

    def forward(self, prompt: Words, text: Words) -> Tensor:
        count = text.present.sum(1, keepdim=True).clamp_min(1)
        odds: Tensor = self.verdict(text.vectors.sum(1) / count.sqrt())[:, 0]
        return odds


KINDS = {"repetition": Repetition, "entailment": Entailment, "relevance": Relevance, "style": Style}


class Discriminators(nn.Module):
    vectors: Tensor
    closes: Tensor
    weights: Tensor

    def __init__(self, vectors: Tensor, closes: Tensor) -> None:
        """Each token's vector, and whether it ends a sentence."""
        super().__init__()
        self.register_buffer("vectors", vectors)
        self.register_buffer("closes", closes)
        self.register_buffer("weights", torch.zeros(len(KINDS)))
        self.scorers = nn.ModuleDict({name: kind(vectors.shape[1]) for name, kind in KINDS.items()})

    def forward(self, prompts: Sequence[Sequence[int]], texts: Sequence[Sequence[int]]) -> Tensor:
        """[texts, discriminators]."""
        prompt, text = self._words(prompts), self._words(texts)
        return torch.stack([scorer(prompt, text) for scorer in self.scorers.values()], 1)

    def _words(self, lines: Sequence[Sequence[int]]) -> Words:
        tokens, present = padded([line[-MOST_TOKENS:] for line in lines], self.vectors.device)
        vectors = nn.functional.embedding(tokens, self.vectors).mul_(present[..., None])
        return Words(vectors, present, self.closes[tokens] & present)
