"""The built-in metrics, in the order in which they are listed."""

from steerline_evaluators.metrics.base import Metric
from steerline_evaluators.metrics.bleu import Bleu
from steerline_evaluators.metrics.chrf import Chrf
from steerline_evaluators.metrics.cost import Cost
from steerline_evaluators.metrics.length import Length
from steerline_evaluators.metrics.rouge import Rouge

BUILT_IN: tuple[type[Metric], ...] = (
    Bleu,
    Chrf,
    Rouge,
    Length,
    Cost,
)
