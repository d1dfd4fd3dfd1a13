"""The Experiments page: the list, the form for a new experiment, or one experiment."""

import streamlit as st

from steerline.v1.experiments_pb2 import Experiment, ListExperimentsResponse
from steerline_dashboard import session
from steerline_dashboard.experiments import controls, form, labels, report
from steerline_dashboard.ui import links, text
from steerline_dashboard.ui.marks import chip
from steerline_dashboard.ui.tables import Pager, table


def show() -> None:
    if name := st.query_params.get("experiment"):
        _show_experiment(session.client().experiments.get(name))
    elif "new" in st.query_params:
        form.show()
    else:
        _show_list()


def _show_list() -> None:
    pager, new = Pager(), links.button("Plan an experiment", "experiments", new=1)
    found = pager.fetch("ListExperiments", ListExperimentsResponse).experiments
    with st.container(horizontal=True, vertical_alignment="center"):
        text.heading("Experiments", "Live traffic, split between variants")
        if found:
            st.html(new, width="content")
    if not found:
        advice = "See how many users a test needs, then launch it on two or more variants."
        text.empty("No experiments yet", advice, new)
        return
    columns = ["Experiment", "State", "Arms", "Verdict", "Users", "Days", "Latest traffic"]
    table(columns, map(_row, found), numeric=["Users", "Days"], name="Experiments")
    pager.buttons()


def _row(experiment: Experiment) -> list[str]:
    name = experiment.name
    analysis = session.client().experiments.analyze(name)
    return [
        text.joined(links.link(name, "experiments", experiment=name), labels.simulated(experiment)),
        labels.state(experiment),
        text.joined(*map(chip, labels.arm_marks(analysis.design).values()), by=" &ensp;"),
        labels.verdict(analysis.verdict),
        f"{sum(arm.sums.users for arm in analysis.arms):,}",
        f"{analysis.days:,}",
        analysis.series[-1].date if analysis.series else text.muted("none"),
    ]


def _show_experiment(experiment: Experiment) -> None:
    title = st.container(horizontal=True, vertical_alignment="bottom")
    heading, number = title.container(), len(experiment.phases)
    if number > 1:
        number = title.selectbox(
            "Phase", range(1, number + 1), number - 1, width=120, key="phase", bind="query-params"
        )
    analysis = session.client().experiments.analyze(experiment.name, phase=number)
    with heading:
        text.heading(
            text.joined(experiment.name, labels.simulated(experiment)),
            labels.state(experiment),
            f"{text.counted(analysis.days, 'whole day')} of data",
            f"latest traffic on {analysis.series[-1].date} (UTC)" if analysis.series else "",
            experiment.description,
            above=links.link("← Experiments", "experiments"),
        )
    if experiment.simulated:
        text.notice("This traffic is simulated. It says nothing about real users.", "warning")
    if number < len(experiment.phases):
        text.notice(f"This is phase {number}, which is over. Each phase counts afresh.")
    report.show(analysis)
    controls.show(experiment, analysis)
