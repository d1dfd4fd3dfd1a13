"""MuCoCO (Kumar et al. 2021): the likeliest text that meets every constraint, by gradient steps.

It descends on surprise + Σ (λ − ζ)·(f − ε) in the tokens, and ascends in the multipliers λ.
"""

import math
from collections.abc import Generator, Iterator, Sequence
from functools import reduce
from typing import NamedTuple, Self

import torch
from torch import Tensor

from steerline.errors import invalid
from steerline.v1 import methods_pb2
from steerline.v1.generation_pb2 import FINISH_REASON_FALLBACK, Finding
from steerline_workers.engine.model.gradients import prepare_gradients
from steerline_workers.engine.model.whole import Text, in_passes
from steerline_workers.engine.rows import Candidate, Row
from steerline_workers.engine.tracks import Track
from steerline_workers.engine.transfers import upload
from steerline_workers.methods import relaxed
from steerline_workers.methods.base import PonderingSearch
from steerline_workers.methods.beam import Beams, BeamSearch
from steerline_workers.methods.constraint import CLOSENESS, Constraint, Term
from steerline_workers.methods.relaxed import Frame, Relaxed
from steerline_workers.methods.trained import judges_of, slice_tokens


class _Result(NamedTuple):
    row: Row
    values: list[float]


class Mucoco(BeamSearch[methods_pb2.Mucoco], PonderingSearch[methods_pb2.Mucoco]):
    params_type = methods_pb2.Mucoco

    def prepare(self) -> None:
        params, request, vocabulary = self.params, self.request, self.request.vocabulary
        self._classifiers = judges_of(request, Constraint)
        self._closeness = [
            kind(request.view.model, getattr(params, kind.parameter))
            for kind in CLOSENESS
            if params.HasField(kind.parameter)  # type: ignore[arg-type]
        ]
        self._terms: list[Term] = [*self._classifiers, *self._closeness]
        if not self._terms:
            raise invalid("mucoco: needs least_similarity, most_distance or a constraint beside it")
        if params.HasField("original") and not self._closeness:
            raise invalid(
                "mucoco.original: has no effect without least_similarity or most_distance"
            )
        self._original = vocabulary.plain(request.text)
        if self._closeness and params.original == "prompt":
            self._check_original()

        lengths = 2 * params.length_spread + 1
        self.passes = 2 * (1 + len(self._classifiers)) * params.steps * lengths // params.beams
        # Each place's weights, and its log-probabilities.
        self.scratch_bytes = 2 * lengths * request.max_tokens * vocabulary.size * 4
        self._beams = Beams(params.beams, 1, early_stopping=False)
        self._step, self._last_step = 0, params.steps
        self._best: _Result | None = None
        self._judged: set[tuple[int, ...]] = set()

    def advance(self, rows: Sequence[Row], candidates: Sequence[Sequence[Candidate]]) -> list[Row]:
        if not rows[0].tokens:
            self._root = rows[0]
        if live := self._beams.step(self._options(rows, candidates)):
            return live
        self._draft, vocabulary = self._beams.finished[0], self.request.vocabulary
        tokens = self._draft.tokens
        tail = tokens[-1:] if tokens[-1] in vocabulary.ends else ()
        head = tokens[: len(tokens) - len(tail)][: len(vocabulary.forced_first)]
        # An empty text has nothing to move, and its end mark stands in for a token.
        body = tokens[len(head) : len(tokens) - len(tail)] or tokens[-1:]
        for term in self._closeness:
            term.original = self._original if self.params.original == "prompt" else body
        self._texts = [Relaxed(body, Frame(head, tail), self._terms, [0] * len(self._terms))]
        self.is_pondering = True
        return []

    @classmethod
    def ponder(cls, searches: Sequence[Self], tracks: Sequence[Track]) -> Iterator[None]:
        model = tracks[0].model
        yield from prepare_gradients(model)
        pairs = [pair for pair in zip(searches, tracks, strict=True) if pair[0].is_pondering]
        for search, _ in pairs:
            for classifier in search._classifiers:
                classifier.check_room(max(len(text.tokens) for text in search._texts))
        yield from relaxed.read(model, [(text, track) for s, track in pairs for text in s._texts])
        moving = []
        for search, _ in pairs:
            if (yield from search._review()):
                moving += [(search, text) for text in search._texts]
        size = 2 * slice_tokens(model.device)
        for batch in in_passes(moving, lambda pair: Text(pair[1].tokens), size):
            pulls = [search._pulls(text) for search, text in batch]
            gradients = relaxed.gradients(model, [text for _, text in batch], pulls)
            for (search, text), gradient in zip(batch, gradients, strict=True):
                search._move(text, gradient)
            yield
        for search, _ in pairs:
            search._step += 1

    def conclude(self) -> list[Row]:
        self._texts = []
        if not self._best:
            self._draft.finish = FINISH_REASON_FALLBACK
        self._result = self._best or _Result(self._draft, self._start)
        return [self._result.row]

    def findings(self, row: Row) -> Sequence[Finding]:
        return [t.finding(value) for t, value in zip(self._terms, self._result.values, strict=True)]

    def _check_original(self) -> None:
        if not self._original:
            raise invalid("mucoco: the prompt holds no token with which to compare a text")
        vocabulary = self.request.vocabulary
        as_prompt = set(vocabulary.encode(self.request.text, closed=False))
        markers = as_prompt - set(vocabulary.framed(self._original, closed=False))
        if not markers.isdisjoint(vocabulary.textless):
            raise invalid("mucoco: the prompt holds a special token, which no rewrite can keep")

    def _review(self) -> Generator[None, None, bool]:
        """Keeps the best text so far, and says whether the texts should take a step."""
        if not self._step:
            return (yield from self._review_draft())
        for text in self._texts:
            if text.tokens not in self._judged and self._meets(text.values):
                row, best = self._row(text), self._best
                if not best or _mean_log_prob(row) > _mean_log_prob(best.row):
                    values = yield from self._values_as_written(text, row)
                    if self._meets(values):
                        self._best = _Result(row, values)
                        self._last_step = min(self._last_step, self._step + self.params.patience)
                self._judged.add(text.tokens)
        self.is_pondering = self._step < self._last_step
        return self.is_pondering

    def _review_draft(self) -> Generator[None, None, bool]:
        """Other lengths start as the beam's text, stretched where the unmet constraints pull."""
        (draft,), request = self._texts, self.request
        self._start = yield from self._values_as_written(draft, self._draft)
        if self._meets(self._start):
            self._best, self.is_pondering = _Result(self._draft, self._start), False
            return False
        pulls = [
            draft.measures[term][1][0].norm(dim=1)
            for term, value in zip(self._terms, self._start, strict=True)
            if value > term.bound
        ]
        place, tokens = int(torch.stack(pulls).sum(0).argmax()), draft.tokens
        head, tail = map(len, draft.frame)
        spread, texts = self.params.length_spread, []
        # A text with no end mark was cut off, and a shorter one would be cut for no reason.
        least = max(request.min_tokens - head, 1) if tail else len(tokens)
        most = request.max_tokens - head - tail
        for length in range(max(len(tokens) - spread, least), min(len(tokens) + spread, most) + 1):
            at, more = min(place, length), length - len(tokens)
            stretched = tokens[:at] + tokens[at : at + 1] * more + tokens[at + max(-more, 0) :]
            other = Relaxed(stretched, draft.frame, self._terms, [0] * len(self._terms))
            texts.append(other if more else draft)
        self._texts, self.is_pondering = texts, bool(texts)
        return False

    def _values_as_written(self, text: Relaxed, row: Row) -> Generator[None, None, list[float]]:
        """A classifier may split the caller's text into other tokens than those that made it."""
        written, values = self.request.vocabulary.clean_up(row.text, finished=True), text.values
        if tuple(self.request.vocabulary.plain(written.strip())) != text.tokens:
            for at, classifier in enumerate(self._classifiers):
                (probability,) = yield from classifier.probabilities([written], len(text.tokens))
                values[at] = classifier.surprise(probability)
        return values

    def _meets(self, values: Sequence[float]) -> bool:
        return all(value <= term.bound for term, value in zip(self._terms, values, strict=True))

    def _row(self, text: Relaxed) -> Row:
        assert text.likelihood
        pairs = zip(text.framed, text.likelihood.log_probs, strict=True)
        return reduce(Row.extend, (Candidate(token, p, p) for token, p in pairs), self._root)

    def _excesses(self, text: Relaxed) -> list[float]:
        """f − ε, where each threshold ε tightens from the beam's own value to its bound."""
        slack = max(1 - self._step / max(self.params.anneal_steps, 1), 0)
        return [
            value - term.bound - slack * max(start - term.bound, 0)
            for term, value, start in zip(self._terms, text.values, self._start, strict=True)
        ]

    def _pulls(self, text: Relaxed) -> list[float]:
        """λ − ζ. Damping never turns a constraint that holds into a push the other way."""
        pairs = zip(text.multipliers, self._excesses(text), strict=True)
        damped = ((own, own + self.params.damping * excess) for own, excess in pairs)
        return [pull if pull > 0 else own for own, pull in damped]

    def _move(self, text: Relaxed, gradient: Tensor) -> None:
        params, vocabulary = self.params, self.request.vocabulary
        pairs = zip(text.multipliers, self._excesses(text), strict=True)
        text.multipliers = [max(own + params.multiplier_step * over, 0) for own, over in pairs]
        if text.weights is None:
            text.weights = torch.zeros_like(gradient)
            text.weights[:, upload(vocabulary.textless, gradient.device)] = -math.inf
        text.weights.mul_(params.memory).sub_(gradient)
        text.change_one_token()


def _mean_log_prob(row: Row) -> float:
    return row.log_prob / len(row.tokens)
