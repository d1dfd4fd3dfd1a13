"""The built-in metrics, in the order in which they are listed."""

from steerline_evaluators.metrics.attribute import Attribute
from steerline_evaluators.metrics.base import Metric
from steerline_evaluators.metrics.bertscore import BertScore
from steerline_evaluators.metrics.bleu import Bleu
from steerline_evaluators.metrics.chrf import Chrf
from steerline_evaluators.metrics.coherence import Coherence
from steerline_evaluators.metrics.consistency import Consistency
from steerline_evaluators.metrics.cost import Cost
from steerline_evaluators.metrics.coverage import Coverage
from steerline_evaluators.metrics.distinct import Distinct
from steerline_evaluators.metrics.language_model import LanguageModelQuality
from steerline_evaluators.metrics.length import Length
from steerline_evaluators.metrics.mauve import Mauve
from steerline_evaluators.metrics.perplexity import Perplexity
from steerline_evaluators.metrics.queries import Answered, EntityTypes, Search
from steerline_evaluators.metrics.repetition import Repetition
from steerline_evaluators.metrics.rouge import Rouge
from steerline_evaluators.metrics.self_bleu import SelfBleu
from steerline_evaluators.metrics.topic import Topic
from steerline_evaluators.metrics.toxicity import Toxicity

BUILT_IN: tuple[type[Metric], ...] = (
    Bleu,
    Chrf,
    Rouge,
    BertScore,
    Distinct,
    Repetition,
    SelfBleu,
    Length,
    Perplexity,
    Coherence,
    Mauve,
    Attribute,
    Topic,
    Toxicity,
    Consistency,
    Coverage,
    LanguageModelQuality,
    EntityTypes,
    Search,
    Answered,
    Cost,
)
