"""What the ratings say of the variants, and of the automatic metrics."""

from collections.abc import Sequence

import streamlit as st

from steerline.figures import estimate_cells
from steerline.study_figures import win_verdict
from steerline.v1.studies_pb2 import Correlation, Majority, Study, WinRate
from steerline_dashboard.studies import reports
from steerline_dashboard.ui import text
from steerline_dashboard.ui.marks import chip, mark_of
from steerline_dashboard.ui.results import compared, span, verdict_words
from steerline_dashboard.ui.tables import bar, table


def show(study: Study) -> None:
    if not reports.has_ratings(study):
        return
    if not (variants := list(study.design.variants)):
        text.empty("Its items name no variants", "Import a table that has a variant column.")
        return
    with st.container(horizontal=True):
        usual = variants.index(study.design.baseline)
        baseline = st.selectbox(
            "Baseline", variants, usual, width=240, key="baseline", bind="query-params"
        )
        without = reports.raters_left_out(study)
    found = reports.results(study, baseline, without)
    if found.win_rates:
        st.subheader("Side by side", anchor=False)
        _win_rates(found.win_rates)
        _majorities(found.majorities)
    if found.results:
        st.subheader("Mean ratings", anchor=False)
        compared(found.results, found.baseline, "Criterion")
    if found.correlations:
        st.subheader("Metrics against ratings", anchor=False)
        _correlations(found.correlations)


def _win_rates(rates: Sequence[WinRate]) -> None:
    rows = [
        [
            each.criterion,
            chip(each.variant),
            chip(each.opponent),
            *(f"{n:,}" for n in (each.win_count, each.loss_count)),
            *(f"{n:,}" for n in (each.both_count, each.neither_count)),
            *estimate_cells(each.rate, ".1%"),
            span(each.rate, [other.rate for other in rates], mark_of(each.variant).colour, 0.5),
            verdict_words(win_verdict(each)),
        ]
        for each in rates
    ]
    numbers = ["Won", "Lost", "Both", "Neither", "Win rate", "Interval"]
    columns = ["Criterion", "Variant", "Against", *numbers, "", "Verdict"]
    table(columns, rows, numeric=numbers, name="Win rates")
    text.footnotes(
        "Both and neither count as half a win. Intervals are at 95%, corrected for the number of "
        "pairs of variants."
    )


def _majorities(majorities: Sequence[Majority]) -> None:
    rows = [
        [
            each.criterion,
            chip(each.variant),
            text.joined(
                bar(each.chosen_count, each.pair_count),
                f"{each.chosen_count:,} of {text.counted(each.pair_count, 'pair')}",
            ),
        ]
        for each in majorities
    ]
    table(["Criterion", "Variant", "Chosen by most raters"], rows, name="Majorities")


def _correlations(correlations: Sequence[Correlation]) -> None:
    """For each criterion, the metric that follows it most closely comes first."""
    criteria = list(dict.fromkeys(each.criterion for each in correlations))
    known = [each for each in correlations if each.spearman.HasField("value")]
    known.sort(key=lambda each: (criteria.index(each.criterion), -abs(each.spearman.value)))
    ranks = [each.spearman for each in known]
    rows = [
        [
            each.criterion,
            each.metric,
            f"{each.count:,}",
            *estimate_cells(each.spearman, "+.2f"),
            span(each.spearman, ranks),
            reports.with_interval(each.pearson, "+.2f"),
        ]
        for each in known
    ]
    numbers = ["n", "Spearman", "95% interval", "", "Pearson"]
    if rows:
        table(["Criterion", "Metric", *numbers], rows, numeric=numbers, name="Correlations")
    unknown: dict[str, dict[str, None]] = {}
    for each in correlations:
        if not each.spearman.HasField("value"):
            unknown.setdefault(each.spearman.reason, {})[each.metric] = None
    text.footnotes(
        "Each automatic score against an output's mean rating. For a preference, the gap between "
        "a pair's scores against its win rate.",
        *(f"No value for {', '.join(names)}: {reason}." for reason, names in unknown.items()),
    )
