"""How often the interval of ordinal alpha holds the true value, with simulated raters.

python -m benchmarks.studies.coverage
"""

import numpy as np

from benchmarks.reporting import table
from benchmarks.studies.speed import simulated
from steerline_evaluators.stats.agreement import agreement

TRIALS = 1000

if __name__ == "__main__":
    truth = agreement(simulated(5, 1, 3_000_000), resamples=1).alpha_ordinal.value
    rows = []
    for items in (15, 30, 100, 300):
        found = [
            agreement(simulated(5, 1, 3 * items, seed)).alpha_ordinal for seed in range(TRIALS)
        ]
        rows.append([items, f"{np.mean([each.low <= truth <= each.high for each in found]):.1%}"])
    print(table(["Items", f"Intervals that hold {truth:.3f}"], rows))
