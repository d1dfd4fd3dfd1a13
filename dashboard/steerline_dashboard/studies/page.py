"""The Studies page: the list, the form for a new study, or one study."""

import streamlit as st

from steerline.study_figures import SIMULATED
from steerline.v1.studies_pb2 import ListStudiesResponse, Study
from steerline_dashboard import session
from steerline_dashboard.studies import agreement, design, form, items, raters, results
from steerline_dashboard.ui import links, text
from steerline_dashboard.ui.tables import Pager, bar, table

_TABS = {
    "Raters": raters.show,
    "Agreement": agreement.show,
    "Results": results.show,
    "Items": items.show,
    "Design": design.show,
}


def show() -> None:
    if name := st.query_params.get("study"):
        _show_study(session.client().studies.get(name))
    elif "new" in st.query_params:
        form.show()
    else:
        _show_list()


def _show_list() -> None:
    pager, new = Pager(), links.button("New study", "studies", new=1)
    found = pager.fetch("ListStudies", ListStudiesResponse).studies
    with st.container(horizontal=True, vertical_alignment="center"):
        text.heading("Studies", "People rate a run's outputs, blind to the variant")
        if found:
            st.html(new, width="content")
    if not found:
        advice = "Make one from a finished run, then send each rater their personal link."
        text.empty("No studies yet", advice, new)
        return
    rows = [
        [
            text.joined(links.link(study.name, "studies", study=study.name), _label(study)),
            _source(study),
            ", ".join(criterion.name for criterion in study.design.criteria),
            text.joined(
                bar(study.complete_count, study.item_count),
                f"{study.complete_count:,} of {study.item_count:,}",
            ),
            f"{study.rating_count:,}",
            text.ago(study.rating_time) if study.HasField("rating_time") else text.muted("none"),
        ]
        for study in found
    ]
    columns = ["Study", "Run", "Criteria", "Items complete", "Ratings", "Last rating"]
    table(columns, rows, numeric=["Ratings"], name="Studies")
    pager.buttons()


def _show_study(study: Study) -> None:
    source = text.joined("Run" if study.design.run else "", _source(study))
    criteria = ", ".join(criterion.name for criterion in study.design.criteria)
    title = text.joined(study.name, _label(study))
    text.heading(title, source, criteria, above=links.link("← Studies", "studies"))
    if study.design.simulated:
        text.notice(SIMULATED, "warning")
    tabs = st.tabs(list(_TABS), key="tab", on_change="rerun", bind="query-params")
    for tab, show_tab in zip(tabs, _TABS.values(), strict=True):
        if tab.open:
            with tab:
                show_tab(study)


def _label(study: Study) -> str:
    return text.badge("simulated", "warning") if study.design.simulated else ""


def _source(study: Study) -> str:
    run = study.design.run
    return links.link(run, "runs", run=run) if run else text.muted("imported")
