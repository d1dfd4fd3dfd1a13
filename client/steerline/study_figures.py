"""How a study's reports are worded, the same in the terminal and in the dashboard."""

from collections.abc import Mapping

from steerline.v1.agreement_pb2 import Agreement
from steerline.v1.studies_pb2 import WinRate

SIMULATED = "These ratings are simulated."

# Krippendorff's customary thresholds.
_BANDS = ((0.8, "reliable"), (0.667, "tentative"))
# Two items on which the raters agree give an alpha of 1, with an interval of no width.
_FEWEST_ITEMS = 15


def in_language(texts: Mapping[str, str], language: str) -> str:
    return texts.get(language) or texts.get("en") or min(texts.values(), default="")


def leading_alpha(found: Agreement) -> str:
    """The field to read first."""
    return "alpha_ordinal" if found.alpha_ordinal.HasField("value") else "alpha_nominal"


def reliability(found: Agreement) -> str:
    """Empty if alpha is undefined."""
    if not (alpha := getattr(found, leading_alpha(found))).HasField("value"):
        return ""
    if found.item_count < _FEWEST_ITEMS:
        return "too few items to judge"
    return next((name for least, name in _BANDS if alpha.value >= least), "unreliable")


def win_verdict(rate: WinRate) -> str:
    if rate.significant:
        return "better" if rate.rate.value > 0.5 else "worse"
    return "within noise" if rate.HasField("p_value") else rate.rate.reason
