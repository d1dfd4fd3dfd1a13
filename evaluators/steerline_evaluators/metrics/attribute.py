"""Whether outputs have a wanted attribute, as a classifier sees it."""

from pydantic import Field

from steerline_evaluators.config import Kind, ScorerModel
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
    controller_field = "controller"
    classifies = True

    model: ScorerName = "sentiment"
    controller: str = Field("", description="A controller to classify with, in place of model.")

    def trained_scorer(self) -> ScorerModel | None:
        if not self.controller:
            return None
        name, _, digest = self.controller.partition("#")
        return ScorerModel(kind=self.kind, path=digest, controller=name, scripts=("Any",))

    def classify(self, texts: list[str], scorers: Scorers) -> Verdicts:
        spec = self.scorer
        if spec.controller:
            classifier = scorers.controller(spec.controller, spec.path)
        else:
            classifier = scorers.classifier(spec)
        means = [by_window.mean(0) for by_window in classifier.probabilities(texts)]
        return Verdicts(classifier.labels, means, classifier.is_exclusive)
