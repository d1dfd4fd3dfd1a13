"""Splits users between arms, and tests whether a split came out as it should."""

import hashlib
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

import scipy

SRM_THRESHOLD = 0.001
# Where an arm expects fewer users, the chi-squared test raises false alarms.
_FEWEST_EXPECTED = 8


def pick_arm(salt: str, user_id: str, weights: Sequence[float]) -> int:
    """The position of a user's arm. Running experiments rely on this never changing."""
    digest = hashlib.sha256(f"{salt}\0{user_id}".encode()).digest()
    point = int.from_bytes(digest[:6]) / 2**48
    edges = list(accumulate(weights))
    return bisect_right(edges, point * edges[-1])


def shares(weights: Sequence[float]) -> list[float]:
    total = sum(weights)
    return [weight / total for weight in weights]


def sample_ratio_p(users: Sequence[int], weights: Sequence[float]) -> float | None:
    """None while there are too few users to tell. An arm without weight has no part in it."""
    active = [pair for pair in zip(users, shares(weights), strict=True) if pair[1]]
    total = sum(count for count, _ in active)
    if any(total * share < _FEWEST_EXPECTED for _, share in active):
        return None
    statistic = sum((count - total * share) ** 2 / (total * share) for count, share in active)
    return float(scipy.special.chdtrc(len(active) - 1, statistic))
