"""A study's items with their variants and ratings, a page at a time."""

import streamlit as st
from markupsafe import Markup

from steerline.study_figures import judgement_in_words
from steerline.study_records import rating_records
from steerline.v1.studies_pb2 import ListStudyItemsResponse, Rating, Study, StudyItem
from steerline_dashboard import session
from steerline_dashboard.ui import text
from steerline_dashboard.ui.files import download
from steerline_dashboard.ui.marks import chip
from steerline_dashboard.ui.tables import Pager, table


def show(study: Study) -> None:
    pager, studies = Pager(), session.client().studies
    with st.container(horizontal=True, vertical_alignment="center"):
        flagged = st.toggle(
            "Flagged only", on_change=pager.restart, key="flagged", bind="query-params"
        )
        st.space("stretch")
        download(
            "Export the ratings",
            f"{study.name}-ratings",
            lambda: (
                record
                for item in studies.list_study_items(study.name)
                for record in rating_records(study, item)
            ),
        )
    fields = {"study": study.name, "flagged_only": flagged}
    if not (items := pager.fetch("ListStudyItems", ListStudyItemsResponse, **fields).items):
        text.empty("No flagged items", "When a rater flags an item, it shows here with the reason.")
        return
    rows = [
        [item.name, prompt_cell(item), texts_cell(item), _lines(*map(_rating, item.ratings))]
        for item in items
    ]
    table(["Item", "Prompt", "Text", "Ratings"], rows, name="Items")
    pager.buttons()


def prompt_cell(item: StudyItem) -> Markup:
    wanted = item.material.target_label
    return _lines(text.literal(item.material.prompt), wanted and text.muted(f"Wanted: {wanted}"))


def texts_cell(item: StudyItem, only_side: str = "") -> Markup:
    """Sides are the item's own, as in its ratings. A rater may have seen them swapped."""
    texts, variants = item.material.texts, item.variants
    count, parts = max(len(texts), len(variants)), []
    for at, side in enumerate("ab"[:count]):
        if only_side in ("", side):
            maker = chip(variants[at]) if at < len(variants) else ""
            parts.append(text.joined(text.muted(f"{side}:") if count > 1 else "", maker))
            parts += map(text.literal, texts[at : at + 1])
    return _lines(*parts)


def _rating(rating: Rating) -> Markup:
    amended = text.muted("(amended)") if rating.revision > 1 else ""
    rater = Markup("<b>{}</b>").format(rating.rater)
    return text.joined(rater, text.literal(judgement_in_words(rating.judgement)), amended)


def _lines(*lines: str) -> Markup:
    return text.joined(*lines, by="<br>")
