"""Runs Steerline's metrics as a job does: in chunks, and then the summaries."""

from collections.abc import Sequence

from benchmarks.metrics.data import Output
from steerline_evaluators.catalogue import Catalogue
from steerline_evaluators.config import ScoringConfig
from steerline_evaluators.items import Item, Record
from steerline_evaluators.measuring import measure
from steerline_evaluators.metrics.base import Metric
from steerline_evaluators.scorers.pool import Scorers

CHUNK = 512
CONFIG = ScoringConfig()
parse = Catalogue(CONFIG).parse


def records(
    metric: Metric, outputs: Sequence[Output], scorers: Scorers | None = None
) -> list[Record]:
    scorers = scorers or Scorers(CONFIG)
    found = []
    for start in range(0, len(outputs), CHUNK):
        chunk = outputs[start : start + CHUNK]
        items = [
            Item(text=each.text, references=each.references, prompt=each.prompt, source=each.source)
            for each in chunk
        ]
        found += map(Record, [each.prompt_id for each in chunk], measure(metric, items, scorers))
    return found
