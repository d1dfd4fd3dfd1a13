"""The generated arm: which codes to ask the writer for, and how its beams are ranked."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from steerline.catalogue import pack
from steerline.v1.generation_pb2 import GenerateRequest, GenerateResponse
from steerline.v1.methods_pb2 import Beam, Only, Tuned
from steerline_evaluators.queries.entities import Pattern
from steerline_evaluators.queries.index import CatalogueIndex, Results
from steerline_evaluators.queries.words import joined, trimmed
from steerline_workers.queries.titles import Part, Title, types_of, words_of

_MOST_TOKENS = 24
_PATTERNS_TRIED = 16
_ENOUGH_FOUND = 10
_ASKED_SUREST = 6.0


class Tuning(NamedTuple):
    """Chosen on the dev splits, by `python -m benchmarks.queries.tuning`."""

    codes: int = 3
    beams: int = 3
    length_penalty: float = 0.0
    # The weights of a candidate's qualities, beside the writer's score.
    share: float = 0.5
    confidence: float = 2.0
    surest: float = 0.0
    value: float = 4.0
    demand: float = 30.0
    finds_item: float = 8.0
    finds_enough: float = 3.0

    def for_one_code(self) -> "Tuning":
        """Types that are asked for get more beams, and the surest entities come first."""
        return self._replace(beams=2 * self.beams, surest=_ASKED_SUREST)


class Candidate(NamedTuple):
    text: str
    parts: Sequence[Part]
    log_prob: float
    tokens: int
    share: float
    """That of the code under which it was written."""
    doubts: int
    """How many of its entities are not the title's surest of their type."""

    @property
    def types(self) -> Pattern | None:
        """None if it has a word of no type."""
        is_typed = all(part.type or not trimmed(part.words) for part in self.parts)
        return types_of(self.parts) if is_typed else None


def choose_codes(
    text: str,
    title: Title,
    shares: Mapping[Pattern, float],
    index: CatalogueIndex | None,
    tuning: Tuning,
) -> dict[Pattern, float]:
    """The commonest patterns, favouring those whose entities would find the item."""

    def promise(pattern: Pattern) -> float:
        query = joined(words_of(title.arranged(pattern) or ()))
        results = index.search(query, text) if index else None
        return math.log(shares[pattern]) + _reach(results, pattern, tuning)

    best = sorted(list(shares)[:_PATTERNS_TRIED], key=promise, reverse=True)
    return {pattern: shares[pattern] for pattern in best[: tuning.codes]} or {(): 1.0}


def request_for(title: Title, code: Pattern, writer: str, tuning: Tuning) -> GenerateRequest:
    methods = (
        Beam(beams=tuning.beams, length_penalty=tuning.length_penalty),
        Tuned(controller=writer),
        Only(words=title.words),
    )
    return GenerateRequest(
        prompt=title.source(code),
        methods=map(pack, methods),
        n=tuning.beams,
        max_tokens=_MOST_TOKENS,
    )


def candidates_of(
    title: Title, codes: Mapping[Pattern, float], replies: Sequence[GenerateResponse]
) -> Iterator[Candidate]:
    surest = {p.type: p.confidence for p in sorted(title.parts, key=lambda p: p.confidence)}
    for (code, share), reply in zip(codes.items(), replies, strict=True):
        for output in reply.outputs:
            parts = list(_without_repeats(title.parse(output.text.split(), code)))
            doubts = sum(part.confidence < surest[part.type] for part in parts if part.type)
            if text := joined(words_of(parts)):
                yield Candidate(text, parts, output.log_prob, len(output.token_ids), share, doubts)


def _without_repeats(parts: Sequence[Part]) -> Iterator[Part]:
    """A title may say a thing twice, and a query has no need to."""
    said = set[str]()
    for part in parts:
        if not said.issuperset(part.words):
            yield part
        said.update(part.words)


def score(
    candidate: Candidate, value: float, demand: float, results: Results | None, tuning: Tuning
) -> float:
    return (
        candidate.log_prob / math.pow(candidate.tokens, tuning.length_penalty)
        + tuning.share * math.log(candidate.share)
        + tuning.confidence * sum(math.log(part.confidence) for part in candidate.parts)
        - tuning.surest * candidate.doubts
        + tuning.value * value
        + tuning.demand * demand
        + _reach(results, types_of(candidate.parts), tuning)
    )


def _reach(results: Results | None, types: Pattern, tuning: Tuning) -> float:
    """With no catalogue to ask, one entity is likely to be too broad to find the item."""
    if results is None:
        return tuning.finds_enough * (len(types) > 1)
    is_enough = results.found >= _ENOUGH_FOUND
    return tuning.finds_item * results.has_item + tuning.finds_enough * is_enough
