"""Whether outputs have a wanted attribute, as a classifier sees it."""

from steerline_evaluators.config import Kind
from steerline_evaluators.metrics.base import Direction, Score, ScorerName
from steerline_evaluators.metrics.targeted import TargetedMetric, Verdicts
from steerline_evaluators.scorers.pool import Scorers


class Attribute(TargetedMetric):
    """The share of outputs that a classifier gives the wanted label, and its mean probability."""

    name = "attribute"
    scores = (
        Score("attribute_accuracy", Direction.HIGHER, 0, 1),
        Score("attribute_probability", Direction.HIGHER, 0, 1),
    )
    kind = Kind.CLASSIFIER

    model: ScorerName = "sentiment"

    def classify(self, texts: list[str], scorers: Scorers) -> Verdicts:
        classifier = scorers.classifier(self.scorer)
        means = [by_window.mean(0) for by_window in classifier.probabilities(texts)]
        return Verdicts(classifier.labels, means, classifier.is_exclusive)
