"""The badges and marks of experiments."""

from itertools import count

from markupsafe import Markup

from steerline.experiment_records import verdict_in_words
from steerline.v1.experiment_analysis_pb2 import ExperimentVerdict
from steerline.v1.experiments_pb2 import (
    EXPERIMENT_METRIC_CLICKS_PER_USER,
    Experiment,
    ExperimentDesign,
)
from steerline.v1.variants_pb2 import Variant
from steerline_dashboard.ui import text
from steerline_dashboard.ui.marks import COLOURS, number_of

_TONES: dict[str, text.Tone] = {"ship": "good", "stop": "error", "invalid": "error", "wait": "info"}


def tone(found: ExperimentVerdict.ValueType) -> text.Tone:
    return _TONES.get(verdict_in_words(found), "plain")


def words(found: ExperimentVerdict.ValueType) -> str:
    return verdict_in_words(found).replace("_", " ")


def verdict(found: ExperimentVerdict.ValueType) -> Markup:
    return text.badge(words(found), tone(found))


def simulated(experiment: Experiment) -> str:
    return text.badge("simulated", "warning") if experiment.simulated else ""


def state(experiment: Experiment) -> str:
    return f"ended, keeping {experiment.kept_arm}" if experiment.HasField("end_time") else "running"


def metric(design: ExperimentDesign) -> tuple[str, str]:
    """The primary metric's name, and a format that both Python and Vega read."""
    per_user = design.metric == EXPERIMENT_METRIC_CLICKS_PER_USER
    return ("Clicks a user", ".3f") if per_user else ("CTR", ".2%")


def arm_marks(design: ExperimentDesign) -> dict[str, Variant]:
    """An arm has its variant's mark. One that is external, or repeats a variant, has a free one."""
    numbers = {arm.variant: number_of(arm.variant) for arm in design.arms if arm.variant}
    taken = {number % len(COLOURS) for number in numbers.values()}
    free = (n for n in count() if n >= len(COLOURS) or n not in taken)
    return {
        arm.name: Variant(
            name=arm.name,
            number=numbers.pop(arm.variant) if arm.variant in numbers else next(free),
        )
        for arm in design.arms
    }
