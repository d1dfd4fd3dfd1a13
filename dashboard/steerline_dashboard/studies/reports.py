"""What the tabs of statistics share. A report is kept until a rating changes."""

from collections.abc import Sequence

import streamlit as st

from steerline.figures import estimate_cells
from steerline.v1.agreement_pb2 import Agreement, Statistic
from steerline.v1.studies_pb2 import Study, StudyResults
from steerline_dashboard import session
from steerline_dashboard.ui import text

# Visitors share these. Each has just fetched the study with their own key, so roles hold.
_kept = st.cache_resource(
    max_entries=32,
    show_spinner="Working out the statistics…",
    hash_funcs={Study: lambda study: study.SerializeToString(deterministic=True)},
)


@_kept
def agreement(study: Study, without: Sequence[str]) -> dict[str, Agreement]:
    return session.client().studies.get_agreement(study.name, without_raters=without)


@_kept
def results(study: Study, baseline: str | None, without: Sequence[str]) -> StudyResults:
    return session.client().studies.get_results(study.name, baseline, without_raters=without)


def with_interval(statistic: Statistic, form: str) -> str:
    value, interval = estimate_cells(statistic, form)
    return text.joined(value, text.muted(interval) if statistic.HasField("low") else "")


def has_ratings(study: Study) -> bool:
    """If it has none, says so."""
    if not study.rating_count:
        text.empty("No ratings yet", "Invite raters on the Raters tab. This fills as they work.")
    return bool(study.rating_count)


def raters_left_out(study: Study) -> list[str]:
    return st.multiselect(
        "Leave out raters",
        sorted(rater.rater for rater in study.raters),
        placeholder="None",
        width=360,
        key="without",
        bind="query-params",
    )
