"""How often the interval of ordinal alpha holds the true value, with simulated raters.

python -m benchmarks.studies.coverage
"""

import numpy as np

from benchmarks.reporting import table
from steerline_evaluators.stats.agreement import agreement
from steerline_evaluators.stats.ratings import Ratings

TRIALS, RATERS = 1000, 20


def simulated(count: int, seed: int = 0) -> Ratings:
    """Three raters an item, who see one quality through noise, on five points."""
    rng, order = np.random.default_rng(seed), np.arange(count)
    items = order // 3
    seen = rng.normal(size=count)[items] + rng.normal(0, 0.8, count)
    scores = np.clip(np.round((seen / 5 + 0.5) * 4), 0, 4) + 1
    return Ratings(items, order % RATERS, scores, items)


if __name__ == "__main__":
    truth = agreement(simulated(3_000_000), resamples=1).alpha_ordinal.value
    rows = []
    for items in (15, 30, 100, 300):
        found = [agreement(simulated(3 * items, seed)).alpha_ordinal for seed in range(TRIALS)]
        rows.append([items, f"{np.mean([each.low <= truth <= each.high for each in found]):.1%}"])
    print(table(["Items", f"Intervals that hold {truth:.3f}"], rows))
