"""Which writing systems a text uses."""

from collections.abc import Sequence
from functools import cache

import regex

UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
"""A character of a script that has no spaces between words. Each one counts as a word."""
SPACED_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--{UNSPACED}]"
"""A character that joins its neighbours into a word. A pattern with it needs (?V1)."""

_UNSPACED = regex.compile(UNSPACED)
_WORD = regex.compile(rf"(?V1)[\p{{L}}&&{UNSPACED}]|[\p{{L}}--{UNSPACED}]+")
# A foreign name or a Greek symbol does not make a text foreign.
_MOST_FOREIGN_WORDS = 0.1
_MOST_SURPLUS_WORDS = 20
_COMMON_SCRIPTS = (
    "Latin Han Hiragana Katakana Hangul Cyrillic Greek Arabic Hebrew Thai Devanagari Bengali Tamil"
)
_LEAST_SCRIPT_SHARE = 0.02
_ACCENT = regex.compile(r"(?V1)[\p{Latin}--[a-zA-Zａ-ｚＡ-Ｚ]]")
_MOST_BORROWED_WORDS = 0.05


def needs_spaces(text: str) -> bool:
    """Whether a text is Chinese or mixed. An English passage that quotes a name in it is not."""
    if text.isascii() or not (characters := len(_UNSPACED.findall(text))):
        return False
    other_words = len(_WORD.findall(text)) - characters
    return other_words - characters <= _MOST_SURPLUS_WORDS


def needs_accents(text: str) -> bool:
    """Whether a text is in a language such as French. English that borrows a word is not."""
    if text.isascii() or not _ACCENT.search(text):
        return False
    words = _WORD.findall(text.lower())
    accented = [word for word in words if _ACCENT.search(word)]
    return len(set(accented)) > 1 and len(accented) > _MOST_BORROWED_WORDS * len(words)


def with_spaces(text: str) -> str:
    return text if text.isascii() else _UNSPACED.sub(r" \g<0> ", text)


def is_written_in(text: str, scripts: tuple[str, ...]) -> bool:
    foreign = _foreign_letter(scripts).search
    if not foreign(text):
        return True
    words = _WORD.findall(text)
    return sum(foreign(word) is not None for word in words) <= _MOST_FOREIGN_WORDS * len(words)


def scripts_of(texts: Sequence[str]) -> list[str]:
    """Those that more than a few of the texts use."""
    least = _LEAST_SCRIPT_SHARE * len(texts)
    searches = {name: regex.compile(rf"\p{{{name}}}").search for name in _COMMON_SCRIPTS.split()}
    return [name for name, has in searches.items() if sum(bool(has(t)) for t in texts) > least]


@cache
def _foreign_letter(scripts: tuple[str, ...]) -> regex.Pattern[str]:
    known = "".join(rf"\p{{{script}}}" for script in ("Common", *scripts))
    return regex.compile(rf"(?V1)[\p{{L}}--[{known}]]")
