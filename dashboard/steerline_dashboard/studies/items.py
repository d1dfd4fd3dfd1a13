"""A study's items with their variants and ratings, a page at a time."""

from collections.abc import Sequence

import streamlit as st
from markupsafe import Markup

from steerline.rating import questions
from steerline.study_records import rating_records
from steerline.v1.studies_pb2 import ListStudyItemsResponse, Study, StudyItem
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
                for item in studies.list_items(study.name)
                for record in rating_records(study, item)
            ),
        )
    fields = {"study": study.name, "flagged_only": flagged}
    if not (items := pager.fetch("ListStudyItems", ListStudyItemsResponse, **fields).items):
        text.empty("No flagged items", "When a rater flags an item, it shows here with the reason.")
        return
    asked = [(criterion.name, side) for criterion, side in questions(study.design.criteria)]
    scores = ["Rater", *(" ".join(question).strip() for question in asked)]
    rows = (_row(item, asked) for item in items)
    table(["Item", "Prompt and text", *scores], rows, numeric=scores, name="Items")
    pager.buttons()


def prompt_cell(item: StudyItem) -> Markup:
    prompt, source, wanted = item.material.prompt, item.material.source, item.material.target_label
    cell = _lines(prompt and text.literal(prompt), wanted and text.muted(f"Wanted: {wanted}"))
    folded = Markup("<details><summary>Source</summary>{}</details>").format(text.literal(source))
    return cell + folded if source else cell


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


def _row(item: StudyItem, asked: Sequence[tuple[str, str]]) -> list[str]:
    """Each cell of scores has a line for each rater."""
    ratings = item.ratings
    given = [{(a.criterion, a.side): a.value for a in each.judgement.answers} for each in ratings]
    flags = (
        text.joined(text.badge(f"{each.rater} flagged it", "warning"), text.literal(flag))
        for each in ratings
        if (flag := each.judgement.flag)
    )
    return [
        item.name,
        Markup('<div class="sl-muted">{}</div>').format(prompt_cell(item))
        + _lines(texts_cell(item), *flags),
        _lines(*(text.joined(r.rater, text.muted("amended") * (r.revision > 1)) for r in ratings)),
        *(_lines(*(answers.get(question, "-") for answers in given)) for question in asked),
    ]


def _lines(*lines: str) -> Markup:
    return text.joined(*lines, by="<br>")
