"""What the word-based methods agree on: where a word starts and ends, and how it is spelled."""

import re
from collections.abc import Iterable

from steerline.errors import invalid
from steerline_workers.engine.model.vocabulary import UNSPACED, Vocabulary

# A character that joins its neighbours into one word. Chinese has none: any run is a word.
LETTER = rf"[^\W_{UNSPACED}]"
is_letter = re.compile(LETTER).match

Spelling = tuple[int, ...]

# Bounds the time and memory that indexing a list takes.
_MOST_BYTES = 16384


def tidy(words: Iterable[str], field: str) -> tuple[str, ...]:
    """The distinct words, with single spaces inside and none around."""
    tidied = tuple(dict.fromkeys(" ".join(word.split()) for word in words))
    if "" in tidied:
        raise invalid(f"{field}: a word must hold more than white space")
    if (size := sum(len(word.encode()) for word in tidied)) > _MOST_BYTES:
        raise invalid(f"{field}: a list of words may hold {_MOST_BYTES} bytes, got {size}")
    return tidied


def spell(word: str, vocabulary: Vocabulary, field: str) -> Spelling:
    """A word's tokens, if the model can write it."""
    spelling = vocabulary.spell(word)
    written = vocabulary.decode(spelling).strip()
    if written.lower() != word.lower():
        raise invalid(f"{field}: this model cannot write {word!r}; its tokens read {written!r}")
    return spelling


def whole_word(word: str) -> re.Pattern[str]:
    before = f"(?<!{LETTER})" if is_letter(word) else ""
    after = f"(?!{LETTER})" if is_letter(word[-1]) else ""
    return re.compile(before + re.escape(word) + after, re.IGNORECASE)


def progress(tokens: tuple[int, ...], spelling: Spelling) -> int:
    """How many tokens of an unfinished spelling the text ends with."""
    sizes = range(len(spelling) - 1, 0, -1)
    return next((size for size in sizes if tokens[-size:] == spelling[:size]), 0)
