"""CTRLsum's keywords: those that a reference shows, those that a tagger picks, and their form."""

import random
import re
from collections.abc import Iterable, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import groupby
from statistics import fmean

from steerline_workers.guidance.document import Document, Word, by_sentence, closest

MOST_KEYWORDS = 25
# The paper's mean count in each fifth of the references is too close to the next for a small model.
_LENGTH_SHARES = 1 / 6, 1 / 2, 1, 5 / 3, 5 / 2
LENGTHS = len(_LENGTH_SHARES)

# Some tokenizers read the full-width forms as the plain ones.
_BAR, _ARROW = re.compile("[|｜]"), re.compile("[=＝﹦][>＞﹥]")


def escaped(text: str) -> str:
    """With no separator in it."""
    return _ARROW.sub("->", _BAR.sub("/", text))


def listed(groups: Iterable[Iterable[str]]) -> str:
    return " | ".join(" ".join(map(escaped, group)) for group in groups)


def code_of(groups: Iterable[Iterable[str]]) -> str:
    """What goes before the source."""
    return f" {listed(groups)} =>"


def grouped(words: Iterable[Word]) -> list[list[str]]:
    return [[word.text for word in own] for own in by_sentence(words)]


def arranged(keywords: Sequence[str], source: Document) -> list[list[str]]:
    """In the source's order and by its sentences, as in training. Those that it lacks go last."""
    keys = [word.key for word in source.words]

    def place(keyword: str) -> tuple[int, int]:
        own = [word.key for word in Document(keyword).words]
        places = (at for at in range(len(keys)) if keys[at : at + len(own)] == own)
        at = next(places, None)
        return (len(source.spans), 0) if at is None else (source.words[at].sentence, at)

    ordered = sorted(((place(each), each) for each in keywords), key=lambda pair: pair[0])
    return [[each for _, each in own] for _, own in groupby(ordered, lambda pair: pair[0][0])]


def shared_keywords(source: Document, reference: Document, sentences: int) -> dict[Word, int]:
    """The closest sentences' longest runs in common with the reference, less stop words.

    Each keyword comes with the reference's sentence that has it.
    """
    words = [word for own in closest(source.sentences, reference, sentences) for word in own]
    ours, theirs = ([word.key for word in each] for each in (words, reference.words))
    found: dict[str, tuple[Word, int]] = {}
    while (run := SequenceMatcher(None, ours, theirs, False).find_longest_match()).size:
        for step in range(run.size):
            word = words[run.a + step]
            if not word.is_stop_word:
                found.setdefault(word.key, (word, reference.words[run.b + step].sentence))
            # Two marks that match nothing, so that no position is used again.
            ours[run.a + step], theirs[run.b + step] = "", " "
    return dict(found.values())


def thinned(keywords: Mapping[Word, int]) -> list[Word]:
    """Keyword dropout: of a reference sentence's n keywords, from 1 to n stay."""
    kept = []
    for sentence in sorted(set(keywords.values())):
        own = [word for word in keywords if keywords[word] == sentence]
        kept += random.sample(own, random.randint(1, len(own)))
    return kept


def likeliest_keywords(chances: Mapping[Word, float], count: int | None = None) -> list[Word]:
    """With no count, as many as the tagger expects."""
    best: dict[str, Word] = {}
    for word in sorted(chances, key=lambda word: -chances[word]):
        if not word.is_stop_word:
            best.setdefault(word.key, word)
    expected = round(sum(chances[word] for word in best.values()))
    return list(best.values())[: count or min(max(expected, 1), MOST_KEYWORDS)]


def counts_by_length(found: Iterable[int]) -> list[int]:
    """From the counts of some references' keywords, the count for each length, always rising."""
    usual, counts = round(fmean(found)), [0]
    for share in _LENGTH_SHARES:
        counts.append(max(round(share * usual), counts[-1] + 1))
    return counts[1:]
