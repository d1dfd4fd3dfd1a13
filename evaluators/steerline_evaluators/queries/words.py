"""The words of titles and queries, and queries that need no model."""

import unicodedata
from collections import Counter
from collections.abc import Iterable

import regex

from steerline_evaluators.text.scripts import SPACED_LETTER, UNSPACED

_JOINER = r"(?:['’&-]|(?<=\d)[./](?=\d)|(?<=\d),(?=\d{3}\b)|(?<=\b\p{L})\.(?=\p{L}\b))"
_SPACED_WORD = rf"{SPACED_LETTER}+(?:{_JOINER}{SPACED_LETTER}+)*[%+]?"
PIECE = regex.compile(rf"(?V1){_SPACED_WORD}|\S")
"""The least that an entity can be: a word, a Chinese character or a mark."""
_WORD = regex.compile(rf"(?V1){_SPACED_WORD}|(?:{UNSPACED}[\p{{M}}ー]*)+|(?<= )&(?= )")
_has_han = regex.compile(r"\p{Han}").search
_PHRASE_END = regex.compile(r"[,;|(\[]| [-–] | (?:with|for|in(?!\.)) ", regex.IGNORECASE)
_LONGEST_WORD, _FIRST_WORDS = 40, 4

LINKS = frozenset(["&", "a", "an", "and", "by", "for", "in", "of", "or", "the", "to", "with"])
"""Words that a search ignores."""


def tidied(text: str) -> str:
    """With one form for each letter, and one space between words."""
    # Normalizing would join these marks to the word or the number before them.
    bare = regex.sub(r"[™®©℠]|(?=[¼-¾⅐-⅞])", " ", text)
    plain = unicodedata.normalize("NFKC", bare).replace("⁄", "/").replace("’", "'")
    return " ".join(regex.sub(r"\p{Cc}", " ", regex.sub(r"\p{Cf}", "", plain)).split())


def query_words(text: str) -> list[str]:
    """In lower case, without punctuation. Chinese is split by a dictionary."""
    found: list[str] = []
    for word in _WORD.findall(text.lower()):
        found += [part for part, _ in _parts_of_speech(word)] if _has_han(word) else [word]
    return [word for word in found if len(word) <= _LONGEST_WORD]


def joined(words: Iterable[str]) -> str:
    return " ".join(words)


def keywords(title: str) -> list[str]:
    """Queries for any title, the best first: a Chinese one's main nouns, or its first words."""
    title = tidied(title)
    if _has_han(title) and (nouns := _main_nouns(title)):
        return [joined(sorted(nouns[:count], key=title.find)) for count in (2, 1, 3)][: len(nouns)]
    words = query_words(_PHRASE_END.split(title)[0]) or query_words(title)
    words = words if len(words) <= _FIRST_WORDS + 2 else words[:_FIRST_WORDS]
    while words and words[-1] in LINKS:
        words.pop()
    return [joined(words)] if words else []


def _main_nouns(title: str) -> list[str]:
    """Sellers repeat what the product is, and a Chinese noun ends on its kind, as 帽 in 工作帽."""
    tagged = _parts_of_speech(title)
    nouns = [word for word, part in tagged if part[0] == "n" and len(word) > 1 and _has_han(word)]
    kinds = Counter(title)
    places = {noun: place for place, noun in enumerate(nouns)}
    return sorted(places, key=lambda noun: (-kinds[noun[-1]], -len(noun), -places[noun]))


def _parts_of_speech(text: str) -> list[tuple[str, str]]:
    # Its dictionary takes time and memory, which a shop with no Chinese need not spend.
    import rjieba

    return list(rjieba.tag(text))
