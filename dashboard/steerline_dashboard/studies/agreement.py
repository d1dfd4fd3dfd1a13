"""How far raters agree, who leans which way, and the items on which they differ most."""

from collections.abc import Collection

import streamlit as st

from steerline.figures import estimate_cells
from steerline.study_figures import leading_alpha, reliability
from steerline.v1.agreement_pb2 import Agreement
from steerline.v1.studies_pb2 import Study
from steerline_dashboard import session
from steerline_dashboard.studies import reports
from steerline_dashboard.studies.items import prompt_cell, texts_cell
from steerline_dashboard.studies.raters import MOST_RATERS
from steerline_dashboard.ui import text
from steerline_dashboard.ui.results import span
from steerline_dashboard.ui.tables import bar, table

_TONES: dict[str, text.Tone] = {"reliable": "good", "tentative": "warning", "unreliable": "error"}


def show(study: Study) -> None:
    if not reports.has_ratings(study):
        return
    found = reports.agreement(study, reports.raters_left_out(study))
    _summary(found.values())
    chosen = found[
        st.selectbox("Criterion", found, width=360, key="criterion", bind="query-params")
    ]
    raters, scores = st.columns([5, 2], gap="large")
    with raters:
        st.subheader("Rater bias", anchor=False)
        _raters(chosen)
    with scores:
        st.subheader("Scores given", anchor=False)
        _histogram(chosen)
    st.subheader("Disputed items", anchor=False)
    _disputes(study, chosen)


def _summary(criteria: Collection[Agreement]) -> None:
    rows, notes = [], []
    for each in criteria:
        alpha, verdict = getattr(each, leading_alpha(each)), reliability(each)
        rows.append(
            [
                each.criterion,
                *estimate_cells(alpha, ".2f"),
                text.badge(verdict, _TONES.get(verdict, "plain")) if verdict else "",
                reports.with_interval(each.fleiss_kappa, ".2f"),
                reports.with_interval(each.raw_agreement, ".0%"),
                *(f"{n:,}" for n in (each.item_count, each.rating_count, each.missing_count)),
            ]
        )
        notes.append(alpha.reason and f"{each.criterion}: {alpha.reason}.")
    alphas = ["Alpha", "95% interval"]
    others = ["Fleiss' kappa", "Raw agreement", "Items", "Ratings", "Skipped"]
    columns = ["Criterion", *alphas, "Verdict", *others]
    table(columns, rows, numeric=[*alphas, *others], name="Agreement")
    text.footnotes(
        "Krippendorff's alpha is ordinal for a scale, so 4 against 5 costs less than 1 against 5, "
        "and nominal for labels. From 0.8 it is reliable, and from 0.667 tentative.",
        *notes,
    )


def _raters(found: Agreement) -> None:
    """Those furthest from the rest come first."""
    raters = sorted(found.raters, key=lambda r: (-abs(r.bias.value), r.agreement.value))
    raters = raters[:MOST_RATERS]
    biases = [rater.bias for rater in raters]
    rows = [
        [
            rater.rater,
            f"{rater.rating_count:,}",
            *estimate_cells(rater.bias, "+.2f"),
            span(rater.bias, biases),
            reports.with_interval(rater.agreement, ".0%"),
        ]
        for rater in raters
    ]
    columns = ["Rater", "Ratings", "Bias", "95% interval", "", "Same score"]
    table(columns, rows, numeric=columns[1:], name="Rater bias")
    text.footnotes(
        "Bias is a rater's score less the mean of the others on the same item. Labels have none.",
        f"These are {MOST_RATERS} of {len(found.raters):,}." * (len(found.raters) > MOST_RATERS),
    )


def _histogram(found: Agreement) -> None:
    most = max((each.count for each in found.histogram), default=0)
    rows = [[each.score, bar(each.count, most), f"{each.count:,}"] for each in found.histogram]
    if rows:
        table(["Score", "", "Count"], rows, numeric=["Count"], name="Scores given")
    else:
        text.footnotes("There are too many different scores to list." * bool(found.rating_count))


def _disputes(study: Study, found: Agreement) -> None:
    if not found.disputes:
        text.write(text.muted("No item has two different scores."))
        return
    names = [dispute.item for dispute in found.disputes]
    items = {i.name: i for i in session.client().studies.list_items(study.name, names=names)}
    rows = [
        [
            dispute.item,
            prompt_cell(items[dispute.item]),
            texts_cell(items[dispute.item], dispute.side),
            text.joined(*(f"{r}: {s}" for r, s in sorted(dispute.scores.items())), by="<br>"),
        ]
        for dispute in found.disputes
    ]
    table(["Item", "Prompt", "Text", "Scores"], rows, numeric=["Scores"], name="Disputed items")
