"""A text as sentences of words, each of which knows its place."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import regex

from steerline_evaluators.text.scripts import SPACED_LETTER, UNSPACED
from steerline_evaluators.text.sentences import sentences

Span = tuple[int, int]

_WORDS = regex.compile(rf"(?V1){UNSPACED}|{SPACED_LETTER}+(?:['’]\p{{Ll}}+)?").finditer
_ENDING = regex.compile(r"['’]\p{L}+")
_STOP_WORDS = """
    a about after again all also am an and any are aren as at be because been before being but by
    can could couldn did didn do does doesn doing don for from had has have haven he her here hers
    him his how i if in into is isn it its just me more most my no nor not of oh ok okay on or our
    ours out over s shall she should so some such t than that the their them then there these they
    this those to too up us very was wasn we were what when where which while who whom why will
    with won would wouldn yeah yes you your yours 的 了 是 在 和 也 就 吗 呢 吧 啊
"""
STOP_WORDS = frozenset(_STOP_WORDS.split())


class Word(NamedTuple):
    start: int
    end: int
    sentence: int
    text: str
    """Without an ending such as 's."""

    @property
    def key(self) -> str:
        return self.text.casefold()

    @property
    def is_stop_word(self) -> bool:
        return self.key in STOP_WORDS


class Document:
    def __init__(self, text: str) -> None:
        self.text = text
        self.spans: list[Span] = []
        """Of each sentence."""
        self.words: list[Word] = []
        end = 0
        for index, sentence in enumerate(sentences(text)):
            start = text.index(sentence, end)
            self.spans.append((start, end := start + len(sentence)))
            found = _WORDS(text, start, end)
            self.words += (Word(*each.span(), index, _ENDING.sub("", each[0])) for each in found)
        self.sentences = by_sentence(self.words)

    def words_of(self, tokens: Sequence[Span]) -> list[Word | None]:
        """The word in which each token ends."""
        starts = [word.start for word in self.words]
        places = (bisect_right(starts, end - 1) - 1 for _, end in tokens)
        return [
            self.words[at] if at >= 0 and start < self.words[at].end else None
            for at, (start, _) in zip(places, tokens, strict=True)
        ]

    def chances(self, tokens: Sequence[Span], by_token: Sequence[float]) -> dict[Word, float]:
        """Each word's is that of its likeliest token."""
        found = dict.fromkeys(self.words, 0.0)
        for word, chance in zip(self.words_of(tokens), by_token, strict=True):
            if word:
                found[word] = max(found[word], chance)
        return found


def by_sentence(words: Iterable[Word]) -> list[list[Word]]:
    return [list(own) for _, own in groupby(sorted(words), lambda word: word.sentence)]


def closest(pieces: Sequence[list[Word]], reference: Document, most: int) -> list[list[Word]]:
    """Adds, one at a time, the piece that most raises ROUGE-1 plus ROUGE-2. They stay in order."""
    wanted, own = _ngrams(reference.words), [_ngrams(piece) for piece in pieces]
    held, picked, best = _ngrams([]), set[int](), 0.0
    while len(picked) < min(most, len(pieces)):
        score, index = max(
            (sum(map(_overlap, held, own[at], wanted)), -at)
            for at in range(len(pieces))
            if at not in picked
        )
        if score <= best:
            break
        best, held = score, [a + b for a, b in zip(held, own[-index], strict=True)]
        picked.add(-index)
    return [pieces[at] for at in sorted(picked)]


def _ngrams(words: Sequence[Word]) -> list[Counter[object]]:
    keys = [word.key for word in words]
    return [Counter(keys), Counter(pairwise(keys))]


def _overlap(held: Counter[object], added: Counter[object], wanted: Counter[object]) -> float:
    ours = held + added
    return 2 * (ours & wanted).total() / max(ours.total() + wanted.total(), 1)
