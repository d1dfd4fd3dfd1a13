"""The ways to split a text into words. Each keeps its latest results for the next metric."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Literal

import regex
from sacrebleu.tokenizers.tokenizer_13a import Tokenizer13a
from sacrebleu.tokenizers.tokenizer_re import TokenizerRegexp
from sacrebleu.tokenizers.tokenizer_zh import TokenizerZh

from steerline_evaluators.text.scripts import SPACED_LETTER, UNSPACED, needs_spaces, with_spaces

Words = tuple[str, ...]
Letters = Literal["auto", "ascii", "unicode"]

REMEMBERED_TEXTS = 2048

_13A, _ZH = Tokenizer13a(), TokenizerZh()
_OTHER_LETTER = rf"[[\p{{L}}\p{{Nd}}]--[\p{{Latin}}\p{{Common}}{UNSPACED}]]"
_BARE_WORDS: dict[str, Callable[[str], list[str]]] = {
    "ascii": re.compile("[a-z0-9]+").findall,
    "auto": regex.compile(
        rf"(?V1)[a-z0-9]+|[ａ-ｚ０-９]+|{UNSPACED}|(?:{_OTHER_LETTER}\p{{M}}*)+"
    ).findall,
    "unicode": regex.compile(rf"(?V1){UNSPACED}|{SPACED_LETTER}+").findall,
}


@lru_cache(REMEMBERED_TEXTS)
def words(text: str) -> Words:
    """What lies between spaces, and in Chinese or mixed text each character."""
    return tuple((with_spaces(text) if needs_spaces(text) else text).split())


@lru_cache(REMEMBERED_TEXTS)
def bleu_words(text: str, chinese: bool) -> Words:
    """sacrebleu's `13a` or `zh` tokens."""
    tokenized = _ZH(with_spaces(text)) if chinese else _13A(text.rstrip())
    # Left alone, sacrebleu's own caches grow to hundreds of megabytes.
    for tokenizer in (Tokenizer13a, TokenizerZh, TokenizerRegexp):
        tokenizer.__call__.cache_clear()
    return tuple(tokenized.split())


def bare_words(text: str, letters: Letters) -> Words:
    """Lower-case words without punctuation.

    `ascii` keeps a-z and 0-9, as rouge-score does. `auto` adds every script but Latin, and
    `unicode` adds accented Latin letters too.
    """
    return tuple(_BARE_WORDS["ascii" if text.isascii() else letters](text.lower()))
