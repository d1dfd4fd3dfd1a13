"""Words that must appear.

A missing word's first token gets a bonus that grows with each step, so the word lands where the
model likes it best. A word once begun is finished, and if the tokens run short, the missing
words are all that is allowed.
"""

import re
from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor

from steerline.errors import invalid
from steerline.v1 import methods_pb2
from steerline_workers.engine.model.vocabulary import Vocabulary
from steerline_workers.engine.rows import Row
from steerline_workers.methods.ban import Ban
from steerline_workers.methods.base import Control, Stage
from steerline_workers.methods.words import LETTER, Spelling, is_letter, progress, spell, tidy

# The bonus reaches `boost` once a word has been waiting for this many tokens.
_SLOWEST_PACE = 16


class Require(Control[methods_pb2.Require]):
    params_type = methods_pb2.Require
    stage = Stage.WORD_RULE

    def prepare(self) -> None:
        request, vocabulary = self.request, self.request.vocabulary
        self._words: dict[Spelling, re.Pattern[str]] = {}
        for word in tidy(self.params.words, "require.words"):
            spelling = spell(word, vocabulary, "require.words")
            self._refuse_if_banned(word, spelling)
            self._words[spelling] = _whole_word(word)
        self._deadline = request.max_tokens - bool(vocabulary.forced_last)
        needed = sum(map(len, self._words))
        if (short := needed + bool(vocabulary.forced_first) - self._deadline) > 0:
            raise invalid(
                f"max_tokens: must be at least {request.max_tokens + short} to fit require.words, "
                f"got {request.max_tokens}"
            )
        self._pace = min(_SLOWEST_PACE, self._deadline / len(self._words))

    def adjust(self, rows: Sequence[Row], scores: Tensor) -> None:
        for row, row_scores in zip(rows, scores, strict=True):
            self._adjust_row(row, row_scores)

    def allows_stop(self, text: str) -> bool:
        return all(pattern.search(text) for pattern in self._words.values())

    def _adjust_row(self, row: Row, scores: Tensor) -> None:
        step, vocabulary = len(row.tokens), self.request.vocabulary
        found = {spelling: pattern.search(row.text) for spelling, pattern in self._words.items()}
        missing = [spelling for spelling, match in found.items() if not match]
        begun = {spelling: progress(row.tokens, spelling) for spelling in missing}
        furthest = max(begun.values(), default=0)
        wanted = list({spelling[furthest] for spelling in missing if begun[spelling] == furthest})
        kept = scores[wanted]

        if furthest or (step + sum(map(len, missing)) >= self._deadline and missing):
            scores.fill_(-torch.inf)
            scores[wanted] = kept
            return
        ends_on_word = any(match and match.end() == len(row.text) for match in found.values())
        if ends_on_word and is_letter(row.text[-1]):
            # "cat" must not grow into "category".
            scores.index_fill_(0, _word_continuations(vocabulary).to(scores.device), -torch.inf)
        if missing:
            scores[vocabulary.ends] = -torch.inf
            waited = step / (self._pace * (len(found) - len(missing) + 1))
            scores[wanted] = kept + self.params.boost * waited

    def _refuse_if_banned(self, word: str, spelling: Spelling) -> None:
        for ban in (control for control in self.request.controls if isinstance(control, Ban)):
            text, pending = "", b""
            for token in spelling:
                if any(token in tokens for tokens in ban.words.completions(text, pending)):
                    raise invalid(
                        f"require.words: {word!r} cannot be written without one of ban.words"
                    )
                added, pending = self.request.vocabulary.append(text[-1:], pending, token)
                text += added


def _whole_word(word: str) -> re.Pattern[str]:
    before = f"(?<!{LETTER})" if is_letter(word) else ""
    after = f"(?!{LETTER})" if is_letter(word[-1]) else ""
    return re.compile(before + re.escape(word) + after, re.IGNORECASE)


@cache
def _word_continuations(vocabulary: Vocabulary) -> Tensor:
    """The tokens that start with a letter, or with part of a character that may be one."""
    starts = (piece.decode(errors="replace")[:1] for piece in vocabulary.pieces)
    tokens = [token for token, start in enumerate(starts) if is_letter(start) or start == "\ufffd"]
    return torch.tensor(tokens)
