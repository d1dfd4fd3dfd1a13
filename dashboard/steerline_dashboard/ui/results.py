"""Results with their intervals and paired differences, of a run or of a study."""

from collections.abc import Iterable, Sequence

from markupsafe import Markup

from steerline import figures
from steerline.records import verdict
from steerline.v1.agreement_pb2 import Statistic
from steerline.v1.metrics_pb2 import Difference, Result
from steerline_dashboard.ui import text
from steerline_dashboard.ui.charts import NEUTRAL
from steerline_dashboard.ui.marks import chip, mark_of
from steerline_dashboard.ui.tables import table

Estimate = Difference | Statistic

_TONES: dict[str, text.Tone] = {
    "better": "good",
    "worse": "error",
    "higher": "info",
    "lower": "info",
}
_NUMBERS = ("Value", "95% interval", "n", "Failed")


def by_score(results: Iterable[Result]) -> dict[str, list[Result]]:
    groups: dict[str, list[Result]] = {}
    for result in results:
        groups.setdefault(result.name, []).append(result)
    return groups


def verdict_badge(result: Result) -> Markup:
    """Only a difference outside the noise stands out."""
    return verdict_words(verdict(result) or "not tested")


def verdict_words(words: str) -> Markup:
    return text.badge(words, _TONES[words]) if words in _TONES else text.muted(words)


def compared(results: Sequence[Result], baseline: str, subject: str = "Score") -> None:
    """A row for each score and variant. `subject` is the word for a score."""
    comparisons = len({result.variant for result in results} - {baseline})
    differences = [f"Less {baseline}", "Interval"]
    against = [*differences, "", "Verdict"] if comparisons else []
    rows = []
    for group in by_score(results).values():
        decimals = figures.decimals_for(group)
        for index, result in enumerate(group):
            title = "" if index else Markup("<b>{}</b>").format(figures.title(result))
            row = [title, chip(result.variant), *figures.value_cells(result, decimals)]
            if result.HasField("difference"):
                row += figures.estimate_cells(result.difference, f"+.{decimals}f")
                others, colour = [each.difference for each in group], mark_of(result.variant).colour
                row += [span(result.difference, others, colour), verdict_badge(result)]
            elif comparisons:
                row += ["", "", "", text.muted("baseline")]
            rows.append(row)
    columns = [subject, "Variant", *_NUMBERS, *against]
    table(columns, rows, numeric=[*_NUMBERS, *differences], name="Results")
    pairing = figures.pairing_note(subject.lower(), comparisons) if comparisons else ""
    text.footnotes(pairing, *figures.notes(results))


def span(ours: Estimate, others: Iterable[Estimate], colour: str = NEUTRAL, zero: float = 0) -> str:
    """An interval beside a line at no difference, on one scale with the others."""
    drawn = [each for each in others if each.HasField("low")]
    ends = [zero, *(end for each in drawn for end in (each.low, each.value, each.high))]
    least, width = min(ends), max(ends) - min(ends)
    if not (width and ours.HasField("low")):
        return ""
    places = [f"{(at - least) / width:.1%}" for at in (zero, ours.low, ours.value, ours.high)]
    html = Markup(
        '<div class="sl-span" aria-hidden="true" '
        'style="color:{}; --zero:{}; --low:{}; --value:{}; --high:{}"><i></i></div>'
    )
    return html.format(colour, *places)
