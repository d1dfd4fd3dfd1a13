"""A study's design and rubric, which never change."""

from collections.abc import Sequence

import streamlit as st

from steerline.errors import invalid
from steerline.study_figures import in_language
from steerline.v1.rubrics_pb2 import Criterion
from steerline.v1.studies_pb2 import Study
from steerline_dashboard import session
from steerline_dashboard.ui import links, text
from steerline_dashboard.ui.failures import shown_in_place
from steerline_dashboard.ui.marks import chip
from steerline_dashboard.ui.tables import table


def show(study: Study) -> None:
    settings, rubric = st.columns(2, gap="large")
    with settings:
        table(["Setting", "Value"], [row for row in _settings(study) if row[1]], name="Design")
        _delete(study)
    with rubric:
        show_rubric(study.design.criteria)


def show_rubric(criteria: Sequence[Criterion]) -> None:
    for criterion in criteria:
        rows = [
            [
                text.joined(
                    text.strong(p.value),
                    in_language(p.description, "en"),
                    by="&emsp;",
                )
            ]
            for p in criterion.points
        ]
        title = text.joined(criterion.name, in_language(criterion.question, "en"), by=": ")
        table([title], rows or [[text.muted("As imported")]], name=criterion.name)


def _settings(study: Study) -> list[tuple[str, str]]:
    design = study.design
    rows: list[tuple[str, str]] = [
        ("Variants", text.joined(*map(chip, design.variants), by=" &ensp;")),
        ("Baseline", design.baseline),
        ("Created", text.ago(study.create_time)),
    ]
    if not design.run:
        return rows
    checks = f"{study.check_count:,}, one in every {design.check_every} items"
    failed = (f"{count:,} of {name}" for name, count in sorted(study.failed_counts.items()))
    return [
        *rows,
        ("Prompts", f"{design.sample_size:,}, drawn with seed {design.seed}"),
        ("Pairs", "Only with the baseline" * design.baseline_pairs_only),
        ("Raters for each item", str(design.raters_per_item)),
        ("An item is held for", f"{design.lease_seconds / 60:g} minutes"),
        ("Check items", checks * bool(study.check_count)),
        ("Failed outputs, not rated", ", ".join(failed)),
        ("Instructions", design.instructions and text.literal(design.instructions)),
    ]


def _delete(study: Study) -> None:
    with st.popover("Delete study"):
        text.write(f"This deletes {text.counted(study.rating_count, 'rating')} for good.")
        typed = st.text_input("Type the study's name to confirm")
        if st.button("Delete", type="primary"):
            with shown_in_place():
                if typed.strip() != study.name:
                    raise invalid(f"the study's name is {study.name}")
                session.client().studies.delete(study.name, force=True)
                links.go()
