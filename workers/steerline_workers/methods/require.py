"""Words that must appear.

A missing word's first token gets a bonus that grows with each step, so the word lands where the
model likes it best. A word once begun is finished, and if the tokens run short, the missing
words are all that is allowed.
"""

import re
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from steerline.errors import invalid
from steerline.v1 import methods_pb2
from steerline_workers.engine.edits import Edits
from steerline_workers.engine.model.vocabulary import Vocabulary
from steerline_workers.engine.rows import Row
from steerline_workers.engine.transfers import upload
from steerline_workers.methods.ban import Ban
from steerline_workers.methods.base import EditingControl, Stage
from steerline_workers.methods.words import Spelling, is_letter, progress, spell, tidy, whole_word

# The bonus reaches `boost` once a word has been waiting for this many tokens.
_SLOWEST_PACE = 16
_MOST_OWED_BYTES = 3
_BROKEN = _MOST_OWED_BYTES + 1


class Require(EditingControl[methods_pb2.Require]):
    params_type = methods_pb2.Require
    stage = Stage.WORD_RULE

    def prepare(self) -> None:
        request, vocabulary = self.request, self.request.vocabulary
        self._words: dict[Spelling, re.Pattern[str]] = {}
        for word in tidy(self.params.words, "require.words"):
            spelling = spell(word, vocabulary, "require.words")
            self._refuse_if_banned(word, spelling)
            self._words[spelling] = whole_word(word)
        self._deadline = request.max_tokens - bool(vocabulary.forced_last)
        needed = sum(map(len, self._words))
        if (short := needed + bool(vocabulary.forced_first) - self._deadline) > 0:
            raise invalid(
                f"max_tokens: must be at least {request.max_tokens + short} to fit require.words, "
                f"got {request.max_tokens}"
            )
        self._pace = min(_SLOWEST_PACE, self._deadline / len(self._words))

    def allows_stop(self, text: str) -> bool:
        return all(pattern.search(text) for pattern in self._words.values())

    def edit(self, row: Row, edits: Edits) -> None:
        step, vocabulary, device = len(row.tokens), self.request.vocabulary, self.request.device
        found = {spelling: pattern.search(row.text) for spelling, pattern in self._words.items()}
        missing = [spelling for spelling, match in found.items() if not match]
        # The tokens of the words that one more letter would undo, as "s" undoes "cat".
        at_stake = sum(
            len(spelling)
            for spelling, match in found.items()
            if match and match.end() == len(row.text) and is_letter(row.text[-1])
        )
        begun = {spelling: self._begun(row, spelling, at_stake) for spelling in missing}
        furthest = max(begun.values(), default=0)
        wanted = list({spelling[furthest] for spelling in missing if begun[spelling] == furthest})

        spare_steps = self._deadline - step - sum(map(len, missing))
        if missing and (furthest or spare_steps <= 0):
            edits.forbid_all()
            edits.change(wanted, torch.add, 0)
            return
        if at_stake:
            edits.forbid_marked(_continues_word(vocabulary, device))
        if missing:
            edits.forbid(vocabulary.ends)
            waited = step / (self._pace * (len(found) - len(missing) + 1))
            # A word must not break into a character, so none is begun that cannot be finished.
            if row.pending or spare_steps <= _MOST_OWED_BYTES:
                owed, too_many = _owed(row.pending, 0), min(spare_steps, _BROKEN)
                edits.forbid_marked(_leaves_owing(vocabulary, owed, too_many, device))
            if not row.pending:
                edits.change(wanted, torch.add, self.params.boost * waited)

    def _begun(self, row: Row, spelling: Spelling, at_stake: int) -> int:
        """A word is started afresh if going on with it would undo more than it saves."""
        done = progress(row.tokens, spelling)
        if not 0 < done < at_stake:
            return done
        texts = [text for text, _ in self.request.vocabulary.prefixes(spelling)]
        return 0 if is_letter(texts[-1], len(texts[done])) else done

    def _refuse_if_banned(self, word: str, spelling: Spelling) -> None:
        for ban in (control for control in self.request.controls if isinstance(control, Ban)):
            steps = zip(spelling, self.request.vocabulary.prefixes(spelling), strict=False)
            if any(token in each for token, text in steps for each in ban.words.completions(*text)):
                raise invalid(f"require.words: {word!r} cannot be written without one of ban.words")


@lru_cache(8)
def _continues_word(vocabulary: Vocabulary, device: torch.device) -> Tensor:
    """Marks the tokens that start with a letter, or with part of a character that may be one."""
    starts = (piece.decode(errors="replace")[:1] for piece in vocabulary.pieces)
    marks = [bool(is_letter(start)) or start == "\ufffd" for start in starts]
    return upload(marks, device, bool)


def _owed(data: bytes, owed: int) -> int:
    """How many bytes the last character lacks after `data`, if it lacked `owed` before."""
    for byte in data:
        continues = 0x80 <= byte < 0xC0
        if owed and not continues:
            return _BROKEN
        owed = max(owed - 1, 0) if continues else (byte >= 0xC0) + (byte >= 0xE0) + (byte >= 0xF0)
    return owed


@lru_cache(16)
def _bytes_owed(vocabulary: Vocabulary, owed: int) -> NDArray[np.int64]:
    return np.array([_owed(piece, owed) for piece in vocabulary.pieces])


@lru_cache(32)
def _leaves_owing(vocabulary: Vocabulary, owed: int, least: int, device: torch.device) -> Tensor:
    """Marks the tokens after which a character lacks at least so many bytes."""
    return upload(_bytes_owed(vocabulary, owed) >= least, device, bool)
