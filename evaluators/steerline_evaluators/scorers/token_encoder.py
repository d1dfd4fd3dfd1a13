"""Matches the tokens of two texts by their contextual embeddings."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from tokenizers.pre_tokenizers import ByteLevel
from torch import Tensor
from torch.nn.functional import normalize

from steerline_evaluators.scorers.framing import windows
from steerline_evaluators.scorers.network import Network

# These bound the embeddings, and the part of a similarity matrix, that are held at once.
_GROUP_CHARACTERS = 200_000
_BLOCK_TOKENS = 2048

Comparison = tuple[str, tuple[str, ...]]


class _Embedded(NamedTuple):
    vectors: Tensor
    """Of unit length: the text's own tokens, then the special ones."""
    length: int

    @property
    def nbytes(self) -> int:
        return self.vectors.nbytes


class TokenEncoder(Network):
    def prepare(self) -> None:
        # A byte-level vocabulary spells a word with the space before it, the first word too.
        self._space = " " if isinstance(self.backend.pre_tokenizer, ByteLevel) else ""

    @torch.inference_mode()
    def match(self, comparisons: Sequence[Comparison]) -> list[list[tuple[float, float]]]:
        """The precision and recall of each text against each of its references."""
        found: dict[Comparison, list[tuple[float, float]]] = {}
        for group in _groups(comparisons):
            references = {reference for _, theirs in group for reference in theirs}
            texts = list(dict.fromkeys(text for ours, theirs in group for text in (ours, *theirs)))
            # Only references come again, with the next variant.
            embedded = dict(
                zip(texts, self.memory.recall(self._embed, texts, references), strict=True)
            )
            for text, theirs in group:
                pairs = torch.stack([_match(embedded[text], embedded[other]) for other in theirs])
                found[text, theirs] = [(precision, recall) for precision, recall in pairs.tolist()]
        return [found[comparison] for comparison in comparisons]

    def _embed(self, texts: list[str]) -> Iterator[_Embedded]:
        spaced = [self._space + text.strip() if text.strip() else "" for text in texts]
        parts = [windows(tokens, self.context - self.frame.size) for tokens in self.encode(spaced)]
        rows = [self.frame(window) for text in parts for window in text]
        vectors = {index: normalize(states, dim=1) for index, states in self.states(rows)}
        in_order = map(vectors.pop, range(len(rows)))
        for text in parts:
            own, special = [], []
            for window, states in zip(text, in_order, strict=False):
                start, end = self.frame.before, self.frame.before + len(window)
                own.append(states[start:end])
                special += [states[:start], states[end:]]
            yield _Embedded(torch.cat(own + special), sum(map(len, text)))


def _groups(comparisons: Sequence[Comparison]) -> Iterator[list[Comparison]]:
    """Neighbours share references, so that those are embedded once even if none is remembered."""
    group: list[Comparison] = []
    size = 0
    for text, references in sorted(set(comparisons), key=lambda pair: pair[::-1]):
        if size > _GROUP_CHARACTERS:
            yield group
            group, size = [], 0
        is_new = not group or group[-1][1] != references
        size += len(text) + is_new * sum(map(len, references))
        group.append((text, references))
    yield group


def _match(text: _Embedded, reference: _Embedded) -> Tensor:
    if not text.length or not reference.length:
        return text.vectors.new_zeros(2)
    # As in bert-score, a special token can be another's best match, but is not itself scored.
    blocks = (block @ reference.vectors.T for block in text.vectors.split(_BLOCK_TOKENS))
    ours, theirs = zip(*((block.amax(1), block.amax(0)) for block in blocks), strict=True)
    precision = torch.cat(ours)[: text.length].mean()
    recall = torch.stack(theirs).amax(0)[: reference.length].mean()
    return torch.stack([precision, recall])
