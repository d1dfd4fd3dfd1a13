"""Words that must not appear. The rule is on the text, so no other split into tokens escapes it."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import accumulate

import numpy as np

from steerline.v1 import methods_pb2
from steerline_workers.engine.edits import Edits, Tokens
from steerline_workers.engine.model.vocabulary import Vocabulary, is_unspaced
from steerline_workers.engine.rows import Row
from steerline_workers.methods.base import EditingControl, Stage
from steerline_workers.methods.words import is_letter, tidy

# Byte 0xFF is in no UTF-8 text, so no word can match across it.
_SEPARATOR = b"\xff"
_SPACES = re.compile(r"\s+")
_LONGEST_CHARACTER = 4
_LONGEST_GAPS = 64


class Ban(EditingControl[methods_pb2.Ban]):
    params_type = methods_pb2.Ban
    stage = Stage.WORD_RULE

    def prepare(self) -> None:
        self.words = _banned_words(self.request.vocabulary, tidy(self.params.words, "ban.words"))

    def edit(self, row: Row, edits: Edits) -> None:
        for tokens in self.words.completions(row.text, row.pending):
            edits.forbid(tokens)

    def allows_stop(self, text: str) -> bool:
        return not self.words.ends(text)


class BannedWords:
    """Finds the tokens that would complete a banned word, by their bytes."""

    def __init__(self, vocabulary: Vocabulary, words: tuple[str, ...]) -> None:
        self._pieces = _pieces(vocabulary)
        self._joins_unspaced = vocabulary.joins_unspaced
        self._forms = {_fold(word.encode()) for word in words}
        self._longest = max(map(len, self._forms)) + _LONGEST_CHARACTER
        inside = {token for form in self._forms for token in self._pieces.holding(form)}
        self._inside = _array(inside)
        self._forms_by_start: defaultdict[bytes, set[bytes]] = defaultdict(set)
        for word in words:
            for start, form in _splits(word):
                self._forms_by_start[start].add(form)
        self._finishers = cache(self._find_finishers)

    def ends(self, text: str) -> bool:
        """Whether a text ends with one of the words."""
        tail = self._tail(text)
        cuts = range(len(tail))
        return any(tail[cut:] in self._forms and not _joins(tail[:cut], tail[cut:]) for cut in cuts)

    def completions(self, text: str, pending: bytes) -> Iterator[Tokens]:
        yield self._inside
        tail = self._tail(text) + pending
        # A token's leading space counts for nothing after another, or after spaced-out Chinese.
        drops_space = self._joins_unspaced and bool(is_unspaced(text[-1:]))
        drops_space |= tail.endswith(b" ")
        for size in range(min(self._longest, len(tail) + 1)):
            cut = len(tail) - size
            if tail[cut:] in self._forms_by_start:
                yield self._finishers(tail[cut:], _ends_in_letter(tail[:cut]), drops_space)

    def _tail(self, text: str) -> bytes:
        """Enough of a text's end, folded, to hold the longest word and what comes before it."""
        return _fold(text[-self._longest - _LONGEST_GAPS :].encode())

    def _find_finishers(self, start: bytes, follows_letter: bool, drops_space: bool) -> Tokens:
        return _array({
            token
            for form in self._forms_by_start[start]
            if not (follows_letter and _starts_with_letter(form))
            for space in ((b"", b" ") if drops_space else (b"",))
            for token, rest in self._pieces.starting_with(space + form[len(start) :])
            if not _joins(form, rest)
        })  # fmt: skip


class _Pieces:
    """A vocabulary's folded bytes, searchable by what they start with and by what they hold."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._pieces = [_fold(piece) for piece in vocabulary.pieces]
        self._sorted = sorted(range(len(self._pieces)), key=self._pieces.__getitem__)
        self._joined = _SEPARATOR.join(self._pieces)
        self._offsets = list(accumulate((len(piece) + 1 for piece in self._pieces), initial=0))

    def starting_with(self, start: bytes) -> Iterator[tuple[int, bytes]]:
        first, last = (
            bisect_left(self._sorted, bound, key=self._pieces.__getitem__)
            for bound in (start, start + _SEPARATOR)
        )
        return ((token, self._pieces[token][len(start) :]) for token in self._sorted[first:last])

    def holding(self, word: bytes) -> Iterator[int]:
        """The tokens in which the whole word comes after some other bytes."""
        place = self._joined.find(word)
        while place >= 0:
            token = bisect_right(self._offsets, place) - 1
            piece, cut = self._pieces[token], place - self._offsets[token]
            if cut and not _joins(piece[:cut], word) and not _joins(word, piece[cut + len(word) :]):
                yield token
            place = self._joined.find(word, place + 1)


_pieces = lru_cache(8)(_Pieces)
_banned_words = lru_cache(16)(BannedWords)


def _fold(data: bytes) -> bytes:
    """One case, apostrophe and space. The bytes of an incomplete character stay as they are."""
    text = data.decode(errors="surrogateescape").casefold().replace("’", "'")
    return _SPACES.sub(" ", text).encode(errors="surrogateescape")


def _splits(word: str) -> Iterator[tuple[bytes, bytes]]:
    """Each way that tokens can split a word: the bytes before the last token, and all of them."""
    form = _fold(word.encode())
    yield from ((form[:size], form) for size in range(len(form)))
    # A character that is split between tokens cannot be folded, so each of its cases is listed.
    for index, character in enumerate(word):
        before, after = _fold(word[:index].encode()), _fold(word[index + 1 :].encode())
        for case in {character.lower().encode(), character.upper().encode()}:
            yield from (
                (before + case[:size], before + case + after) for size in range(1, len(case))
            )


def _starts_with_letter(data: bytes) -> bool:
    return bool(is_letter(data[:_LONGEST_CHARACTER].decode(errors="replace")))


def _ends_in_letter(data: bytes) -> bool:
    return bool(is_letter(data[-_LONGEST_CHARACTER:].decode(errors="replace")[-1:]))


def _joins(left: bytes, right: bytes) -> bool:
    return _ends_in_letter(left) and _starts_with_letter(right)


def _array(tokens: set[int]) -> Tokens:
    return np.fromiter(tokens, np.int64)
