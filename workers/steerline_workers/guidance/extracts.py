"""GSum's four kinds of guidance: from a reference in training, and from a tagger without one."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from statistics import fmean

from steerline_workers.guidance.document import Document, Word, closest
from steerline_workers.guidance.keywords import grouped, likeliest_keywords, listed, shared_keywords

_ENDS_CLAUSE = re.compile("[,;:，；：]").search
_JOINING_WORDS = frozenset(("and", "but", "because", "so", "that", "which", "while", "if", "when"))
_PRONOUNS = frozenset(("i", "you", "he", "she", "it", "we", "they"))


def oracle(
    kind: str, source: Document, reference: Document, count: int
) -> tuple[list[str], list[Word]]:
    """The guidance, and the source's words in it."""
    if kind == "keywords":
        words = list(shared_keywords(source, reference, count))
        return [" ".join(own) for own in grouped(words)], words
    pieces = closest(_pieces(kind, source), reference, count)
    return _written(kind, source, pieces), [word for piece in pieces for word in piece]


def predicted(kind: str, source: Document, chances: Mapping[Word, float], count: int) -> list[str]:
    if kind == "keywords":
        return [" ".join(own) for own in grouped(likeliest_keywords(chances))]
    ranked = sorted(
        _pieces(kind, source), key=lambda piece: -fmean(map(chances.__getitem__, piece))
    )
    return _written(kind, source, sorted(ranked[:count]))


def joined(parts: Sequence[str]) -> str:
    """Never empty, as attention to nothing is undefined."""
    return listed([part] for part in parts) or "."


class Archive:
    """Summaries, found by the cosine of their TF-IDF vectors with a text's."""

    def __init__(self, summaries: Sequence[str]) -> None:
        self.summaries = summaries
        counts = [_counted(each) for each in summaries]
        spread = Counter(key for own in counts for key in own)
        self._rarity = {key: math.log(1 + len(counts) / count) for key, count in spread.items()}
        self._postings: defaultdict[str, list[tuple[int, float]]] = defaultdict(list)
        for index, own in enumerate(counts):
            weights = {key: count * self._rarity[key] for key, count in own.items()}
            length = math.hypot(*weights.values())
            for key, weight in weights.items():
                self._postings[key].append((index, weight / length))

    def nearest(self, text: str, count: int) -> list[str]:
        """Never the text itself, which in training would give the answer away."""
        scores: defaultdict[int, float] = defaultdict(float)
        for key, times in _counted(text).items():
            for index, weight in self._postings.get(key, ()):
                scores[index] += times * self._rarity[key] * weight
        ranked = (self.summaries[at] for at in sorted(scores, key=lambda at: (-scores[at], at)))
        return [each for each in ranked if each != text][:count]


def _counted(text: str) -> Counter[str]:
    return Counter(word.key for word in Document(text).words if not word.is_stop_word)


def _pieces(kind: str, source: Document) -> list[list[Word]]:
    if kind == "sentences":
        return source.sentences
    return [words for clause in _clauses(source) for words in [_stated(clause)] if words]


def _written(kind: str, source: Document, pieces: Sequence[list[Word]]) -> list[str]:
    if kind == "sentences":
        return [source.text[slice(*source.spans[piece[0].sentence])] for piece in pieces]
    return [
        "; ".join(source.text[part[0].start : part[-1].end] for part in _triple(piece))
        for piece in pieces
    ]


def _clauses(source: Document) -> list[list[Word]]:
    clauses = [source.words[:1]]
    for before, word in pairwise(source.words):
        is_apart = before.sentence != word.sentence or before.key in _JOINING_WORDS
        if is_apart or _ENDS_CLAUSE(source.text, before.end, word.start):
            clauses.append([])
        if word.key not in _JOINING_WORDS:
            clauses[-1].append(word)
    return clauses


def _stated(clause: list[Word]) -> list[Word]:
    """The clause from its subject on, if it has all three parts."""
    while clause and clause[0].is_stop_word and clause[0].key not in _PRONOUNS:
        clause = clause[1:]
    return clause if all(_triple(clause)) else []


def _triple(words: list[Word]) -> list[list[Word]]:
    """By English word order: a word or a name, the words up to the next full one, and the rest."""
    verb = next((at for at, word in enumerate(words) if at and not word.text.istitle()), len(words))
    last = next((at for at in range(verb, len(words)) if not words[at].is_stop_word), len(words))
    rest = min(last + 1, max(len(words) - 1, verb))
    return [words[:verb], words[verb:rest], words[rest:]]
