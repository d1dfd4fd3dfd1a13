"""A run's Results tab: every score at a glance, then one in full."""

from collections.abc import Sequence

import streamlit as st
from markupsafe import Markup

from steerline import figures
from steerline.evaluator import is_unfinished
from steerline.records import comparison_records
from steerline.v1.metrics_pb2 import Result
from steerline.v1.runs_pb2 import Run
from steerline_dashboard.ui import files, links, results, text
from steerline_dashboard.ui.marks import chip
from steerline_dashboard.ui.tables import table


def show(run: Run) -> None:
    if not (groups := results.by_score(run.results)):
        show_none(run)
        return
    _overview(run, groups)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = st.selectbox(
            "One score in full", groups, key="score", bind="query-params", width=300
        )
        read = links.link(
            "Read the outputs behind it", "runs", run=run.name, tab="Outputs", gap=name
        )
        st.html(Markup('<div class="sl-beside">{}</div>').format(read))
        files.download("Results as CSV", f"{run.name}-results", lambda: comparison_records(run))
    results.compared(groups[name], run.baseline)
    signatures = dict.fromkeys(result.signature for result in groups[name] if result.signature)
    has_references = any(variant.HasField("references") for variant in run.variants)
    text.footnotes(
        figures.REFERENCES_NOTE.replace("`", "") * has_references,
        *(text.joined("Signature", text.specs([each])) for each in signatures),
    )


def show_none(run: Run) -> None:
    when = "They appear here when the run ends." if is_unfinished(run.job) else "Resume the run."
    read = links.link("Read the outputs so far", "runs", run=run.name, tab="Outputs")
    text.empty("No results yet", when, read)


def _overview(run: Run, groups: dict[str, list[Result]]) -> None:
    rows = []
    for group in groups.values():
        cells = {result.variant: _cell(result, group) for result in group}
        rows.append([figures.title(group[0]), *(cells.get(v.name, "") for v in run.variants)])
    names = [
        text.joined(chip(variant), _small("baseline") * (variant.name == run.baseline), by="")
        for variant in run.variants
    ]
    table(["Score", *names], rows, numeric=names, name="All scores", css_class="sl-matrix")
    marked = (
        f"A value is marked only if its paired difference from {run.baseline} is outside the noise."
    )
    text.footnotes(
        "Under each value is its 95% interval. The arrow says which way is better. "
        + marked * (len(run.variants) > 1)
    )


def _cell(result: Result, group: Sequence[Result]) -> Markup:
    if not result.HasField("value"):
        return Markup('<span class="sl-muted" title="{}">undefined</span>').format(result.reason)
    value, interval = figures.estimate_cells(result, f".{figures.decimals_for(group)}f")
    badge = results.verdict_badge(result) if result.difference.significant else ""
    left_out = result.failed_count + result.undefined_count
    missing = _small(f"{left_out:,} left out") if left_out else ""
    return text.joined(badge, value, _small(interval), missing)


def _small(words: str) -> Markup:
    return Markup('<small class="sl-muted">{}</small>').format(words)
