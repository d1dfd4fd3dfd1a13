"""What a search matches on."""

import re
from functools import lru_cache

from tantivy import Filter, TextAnalyzerBuilder, Tokenizer

from steerline_evaluators.queries.words import LINKS, tidied
from steerline_evaluators.text.scripts import UNSPACED

_INSIDE_WORD = re.compile(r"'|(?<=\d),(?=\d{3}\b)")
ANALYZER = (
    TextAnalyzerBuilder(
        Tokenizer.regex(rf"{UNSPACED}|\d+(?:[./]\d+)*|[[\p{{L}}\p{{M}}]--{UNSPACED}]+")
    )
    .filter(Filter.lowercase())
    .filter(Filter.custom_stopword(sorted(LINKS)))
    .filter(Filter.ascii_fold())
    .filter(Filter.stemmer("english"))
    .build()
)


def searchable(text: str) -> str:
    """So that "men's" is "mens", and "1,000" is "1000"."""
    return _INSIDE_WORD.sub("", tidied(text))


@lru_cache(1 << 14)
def terms_of(text: str) -> tuple[str, ...]:
    """Stems of words, numbers apart from their units, and Chinese characters."""
    return tuple(ANALYZER.analyze(searchable(text)))
