"""Both phases of scoring in one call."""

from steerline_evaluators.catalogue import Catalogue
from steerline_evaluators.config import ScoringConfig
from steerline_evaluators.items import Item, Record
from steerline_evaluators.measuring import measure
from steerline_evaluators.scorers.pool import Scorers
from steerline_evaluators.summaries import summarize


class Scoring:
    def __init__(self, **settings):
        config = ScoringConfig(**settings)
        self.parse, self.scorers = Catalogue(config).parse, Scorers(config)

    def records(self, spec, items, prompts=None):
        items = [Item(text=item) if isinstance(item, str) else item for item in items]
        measurements = measure(self.parse(spec), items, self.scorers)
        return list(map(Record, prompts or range(len(items)), measurements))

    def summaries(self, spec, items, prompts=None):
        found = summarize(self.parse(spec), self.records(spec, items, prompts))
        return {summary.name: summary for summary in found}

    def values(self, spec, items, prompts=None):
        return {name: each.value for name, each in self.summaries(spec, items, prompts).items()}

    def each(self, spec, items, score):
        metric = self.parse(spec)
        return [metric.item_values(found.data)[score] for _, found in self.records(spec, items)]


plain = Scoring()
