"""The token-similarity matrix of one text, which shows a model's isotropy (Su et al. 2022)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steerline.errors import invalid
from steerline_evaluators.catalogue import find_scorer
from steerline_evaluators.config import Kind
from steerline_evaluators.scorers.pool import Scorers
from steerline_evaluators.text.scripts import is_written_in

MOST_TOKENS = 512


class TokenSimilarity(NamedTuple):
    tokens: list[str]
    matrix: NDArray[np.float32]
    """The cosine between the last hidden states of each two tokens."""


def token_similarity(text: str, model: str, scorers: Scorers) -> TokenSimilarity:
    """`model` is the name of a configured language model."""
    spec = find_scorer(scorers.config, Kind.LANGUAGE_MODEL, model)
    if not is_written_in(text, spec.scripts):
        raise invalid(f"text: {spec.limits(model)}")
    scorer = scorers.language_model(spec)
    [tokens] = scorer.encode([text])
    if not 1 <= len(tokens) <= MOST_TOKENS:
        raise invalid(f"text: must have 1 to {MOST_TOKENS} tokens; got {len(tokens)}")
    pieces = [scorer.tokenizer.decode([token]) for token in tokens]
    return TokenSimilarity(pieces, scorer.token_cosines(tokens))
