"""The generated arm: which codes to ask the writer for, and how its beams are ranked."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from steerline.catalogue import pack
from steerline.v1.generation_pb2 import GenerateRequest, GenerateResponse
from steerline.v1.methods_pb2 import Beam, Only, Tuned
from steerline_evaluators.queries.entities import Pattern
from steerline_evaluators.queries.index import CatalogueIndex, Results
from steerline_evaluators.queries.words import joined
from steerline_workers.queries.titles import Part, Title, types_of, words_of

_MOST_TOKENS = 24
_PATTERNS_TRIED = 16
_ENOUGH_FOUND = 10


class Tuning(NamedTuple):
    """Chosen on the dev splits, by `python -m benchmarks.queries.tuning`."""

    codes: int = 3
    beams: int = 3
    length_penalty: float = 0.0
    # The weights of a candidate's qualities, beside the writer's score.
    share: float = 0.5
    confidence: float = 2.0
    value: float = 4.0
    finds_item: float = 8.0
    finds_enough: float = 3.0


class Candidate(NamedTuple):
    text: str
    parts: Sequence[Part]
    log_prob: float
    tokens: int
    share: float
    """That of the code under which it was written."""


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
    for (code, share), reply in zip(codes.items(), replies, strict=True):
        for output in reply.outputs:
            words = output.text.split()
            # A title may repeat a word, and a query has no need to, but for "2 x 2".
            words = [w for at, w in enumerate(words) if w not in words[:at] or not _is_wordy(w)]
            parts = title.parse(words, code)
            if text := joined(words_of(parts)):
                yield Candidate(text, parts, output.log_prob, len(output.token_ids), share)


def _is_wordy(word: str) -> bool:
    return len(word) > 2 and not word[0].isdigit()


def score(candidate: Candidate, value: float, results: Results | None, tuning: Tuning) -> float:
    return (
        candidate.log_prob / math.pow(candidate.tokens, tuning.length_penalty)
        + tuning.share * math.log(candidate.share)
        + tuning.confidence * math.log(min(part.confidence for part in candidate.parts))
        + tuning.value * value
        + _reach(results, types_of(candidate.parts), tuning)
    )


def _reach(results: Results | None, types: Pattern, tuning: Tuning) -> float:
    """With no catalogue to ask, one entity is likely to be too broad to find the item."""
    if results is None:
        return tuning.finds_enough * (len(types) > 1)
    is_enough = results.found >= _ENOUGH_FOUND
    return tuning.finds_item * results.has_item + tuning.finds_enough * is_enough
