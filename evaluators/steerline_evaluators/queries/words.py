"""The words of titles and queries, and queries that need no model."""

import html
import unicodedata
from collections.abc import Iterable, Sequence

import regex

from steerline_evaluators.text.scripts import SPACED_LETTER, UNSPACED

_JOINER = r"(?:['’&-]|(?<=\d)[.,/](?=\d)|(?<=\b\p{L})\.(?=\p{L}\b))"
_SPACED_WORD = rf"{SPACED_LETTER}+(?:{_JOINER}{SPACED_LETTER}+)*(?:%|\++(?!{SPACED_LETTER}))?"
PIECE = regex.compile(rf"(?V1){_SPACED_WORD}|\S")
"""The least that an entity can be: a word, a Chinese character or a mark."""
_WORD = regex.compile(rf"(?V1){_SPACED_WORD}|(?:{UNSPACED}[\p{{M}}ー]*)+|(?<= )&(?= )")
_has_han = regex.compile(r"\p{Han}").search
_PHRASE_END = regex.compile(
    r"[;|(\[]|(?<!\d),|,(?!\d)| (?:with|for) |(?<!\d) in ", regex.IGNORECASE
)
_MEASURE = regex.compile(r"(?i)(?<!\S)\d\S*(?: (?:\p{L}{1,3}\.|(?:in|[xwhdl])(?= )))*")
_HTML_ENTITY = regex.compile(r"&#?\w{1,8};")
# By name, since sellers put brands in angle brackets too.
_HTML_TAG = regex.compile(
    r"(?i)</?(?:[biup]|br|em|strong|span|div|font|su[bp])(?:\s+[\w-]+=[^<>]*)?\s*/?>"
)
_INVISIBLE = regex.compile(r"[\p{Cf}\ufe0f]")
# Normalizing would join these marks and fractions to what comes before them.
_SPACE = regex.compile(r"[\p{Cc}™®©℠]|(?=[¼-¾⅐-⅞])")
_SLOGANS = regex.compile(
    r"包邮|正品|特价|促销|热卖|爆款|清仓|现货|厂家直销|批发|(?:20\d\d年?)?新[款品]"
    r"|-?\b(?:(?:free|drop) ?shipping|hot (?:sale|selling)|best ?seller|new arrivals?|brand new"
    r"|high quality|discontinued|\w+ may vary)\b"
    r"|\([^()]*\b(?:not included|sold separately)\)",
    regex.IGNORECASE,
)
_LONGEST_WORD, _MOST_CHARACTERS = 40, 14
_FIRST_WORDS, _LAST_WORDS = 2, 4

LINKS = frozenset(["&", "a", "an", "and", "by", "for", "in", "of", "or", "the", "to", "with"])
"""Words that a search ignores."""


def tidied(text: str) -> str:
    """With one form for each letter, and one space between words."""
    if "<" in text:
        text = _HTML_TAG.sub(" ", text)
    if "&" in text:
        text = _HTML_ENTITY.sub(lambda found: html.unescape(found[0]), text)
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFKC", _SPACE.sub(" ", _INVISIBLE.sub("", text)))
        text = text.replace("⁄", "/").replace("’", "'")
    return " ".join(text.split())


def without_slogans(title: str) -> str:
    """Tidied, and without what a seller says of the sale and not of the product."""
    return tidied(_SLOGANS.sub(" ", title := tidied(title))) or title


def query_words(text: str, *, splits_chinese: bool = True) -> list[str]:
    """In lower case, without punctuation. Chinese is split by a dictionary."""
    found: list[str] = []
    for word in _WORD.findall(text.lower()):
        splits = splits_chinese and _has_han(word)
        found += [part for part, _ in _parts_of_speech(word)] if splits else [word]
    return [word for word in found if len(word) <= _LONGEST_WORD]


def trimmed(words: Sequence[str]) -> list[str]:
    """Without a word such as "for" at either end. Those of "16 in" and "vitamin a" stay."""
    if not (kept := [at for at, word in enumerate(words) if word not in LINKS]):
        return []
    end = kept[-1] + 1
    stays = ("in", "a") if words[end - 1][-1].isdigit() else ("a",)
    return list(words[kept[0] : end + (end < len(words) and words[end] in stays)])


def joined(words: Iterable[str]) -> str:
    return " ".join(words)


def keywords(title: str) -> list[str]:
    """A query, if the title has words. They are its own, so it names no other product."""
    title = without_slogans(title)
    words = _chinese_opening(title) if _has_han(title) else _first_phrase(title)
    return [joined(words)] if words else []


def _first_phrase(title: str) -> list[str]:
    """A long one loses its measures, then its middle: a brand opens it and the product ends it."""
    phrase, most = _PHRASE_END.split(title)[0], _FIRST_WORDS + _LAST_WORDS
    if len(words := query_words(phrase) or query_words(title)) > most:
        words = query_words(_MEASURE.sub("", phrase)) or words
    return trimmed(words[:_FIRST_WORDS] + words[_FIRST_WORDS:][-_LAST_WORDS:])


def _chinese_opening(title: str) -> list[str]:
    """Whole words, to the last noun that fits."""
    words, length, end = list[str](), 0, 0
    for stretch in query_words(title, splits_chinese=False):
        for word, part in _parts_of_speech(stretch) if _has_han(stretch) else [(stretch, "")]:
            if word not in words:
                length += len(word) if _has_han(word) else 2
                if words and length > _MOST_CHARACTERS:
                    return words[: end or len(words)]
                words.append(word)
                end = len(words) if part == "n" and length > _MOST_CHARACTERS // 2 else end
    return words


def _parts_of_speech(text: str) -> list[tuple[str, str]]:
    # Its dictionary takes time and memory, which a shop with no Chinese need not spend.
    import rjieba

    return list(rjieba.tag(text))
