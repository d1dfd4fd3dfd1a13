"""Puts a model's special tokens around a text or a pair, and cuts long texts into windows."""

from itertools import groupby, pairwise
from typing import Any, NamedTuple

Tokens = list[int]


class Row(NamedTuple):
    """One line of a batch."""

    tokens: Tokens
    segments: Tokens | None = None


class Frame:
    """The special tokens that a tokenizer adds to one text, or to two, learned from an example."""

    def __init__(self, tokenizer: Any, texts: int) -> None:
        example = tokenizer.encode(*["a"] * texts)
        columns = zip(example.special_tokens_mask, example.type_ids, example.ids, strict=True)
        self._parts: list[tuple[Tokens | None, int]] = [
            ([token for *_, token in run] if is_special else None, segment)
            for (is_special, segment), run in groupby(columns, lambda column: column[:2])
        ]
        if sum(special is None for special, _ in self._parts) != texts:
            raise ValueError("its tokenizer does not separate two texts")
        self.size: int = sum(example.special_tokens_mask)
        self.before: int = example.special_tokens_mask.index(0)

    def __call__(self, *texts: Tokens) -> Row:
        waiting = iter(texts)
        tokens: Tokens = []
        segments: Tokens = []
        for special, segment in self._parts:
            part = next(waiting) if special is None else special
            tokens += part
            segments += [segment] * len(part)
        return Row(tokens, segments)


def windows(tokens: Tokens, room: int, overlap: int = 0) -> list[Tokens]:
    """The fewest windows that cover the tokens, of equal size so that none is a stub."""
    if len(tokens) <= room:
        return [tokens]
    span = len(tokens) - overlap
    count = -(-span // (room - overlap))
    edges = [span * index // count for index in range(count + 1)]
    return [tokens[start : end + overlap] for start, end in pairwise(edges)]
