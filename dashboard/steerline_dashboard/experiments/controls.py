"""An experiment's frozen design, its switches and its exports."""

import json

import streamlit as st

from steerline.experiment_records import analysis_record, sum_records
from steerline.v1.experiment_analysis_pb2 import ExperimentAnalysis
from steerline.v1.experiments_pb2 import Experiment, ExperimentPhase
from steerline_dashboard import session
from steerline_dashboard.experiments import labels
from steerline_dashboard.ui import text
from steerline_dashboard.ui.failures import shown_in_place
from steerline_dashboard.ui.files import download
from steerline_dashboard.ui.marks import chip
from steerline_dashboard.ui.tables import table


def show(experiment: Experiment, analysis: ExperimentAnalysis) -> None:
    phase = experiment.phases[analysis.phase - 1]
    is_last = phase.number == len(experiment.phases)
    design, actions = st.columns(2, gap="large")
    with design:
        st.subheader("Design", anchor=False)
        _design(phase)
    with actions:
        if is_last and not experiment.HasField("end_time"):
            st.subheader("Traffic", anchor=False)
            _switches(experiment, phase)
        st.subheader("Export", anchor=False)
        _exports(analysis)


def _design(phase: ExperimentPhase) -> None:
    design, marks = phase.design, labels.arm_marks(phase.design)
    total = sum(arm.weight for arm in design.arms)
    rows = [
        [
            text.joined(
                chip(marks[arm.name]), text.muted("control" * (arm.name == design.control))
            ),
            arm.variant or text.muted("external"),
            f"{arm.weight / total:.1%}",
            text.badge("off", "error") if arm.name in phase.off_arms else "on",
        ]
        for arm in design.arms
    ]
    table(["Arm", "Variant", "Share", "State"], rows, numeric=["Share"], name="Design")
    guardrail = f" An arm under {design.min_coverage * 100:g}% coverage should stop."
    text.footnotes(
        f"Frozen on {phase.start_time.ToDatetime():%Y-%m-%d}. Primary metric: "
        f"{labels.metric(design)[0]}. Smallest useful lift: {design.min_lift * 100:g}%. Planned "
        f"users: {design.planned_users:,}.{guardrail * bool(design.min_coverage)}"
    )


def _switches(experiment: Experiment, phase: ExperimentPhase) -> None:
    experiments, control = session.client().experiments, phase.design.control
    names = [arm.name for arm in phase.design.arms]
    with shown_in_place(), st.container(horizontal=True):
        for arm in (name for name in names if name != control):
            is_off = arm in phase.off_arms
            # The label is the button's identity, so a stale page can only repeat a switch.
            if st.button(f"Switch {text.label(arm)} {'on' if is_off else 'off'}"):
                experiments.switch_arm(experiment.name, arm, on=is_off)
                st.rerun()
        with st.popover("End the experiment"):
            kept = st.selectbox("Arm that every user gets", names, names.index(control))
            text.footnotes("Later impressions are not counted. It cannot be started again.")
            if st.button("End it", type="primary"):
                experiments.end(experiment.name, keep=kept)
                st.rerun()
    text.footnotes(f"From the next request, the users of an arm that is off get {control}'s text.")


def _exports(analysis: ExperimentAnalysis) -> None:
    """Both are of the numbers on this page, and not of a later moment."""
    name = f"{analysis.experiment}{'-simulated' * analysis.simulated}-phase-{analysis.phase}"
    with st.container(horizontal=True):
        download("Sums, as CSV", name, lambda: sum_records(analysis))
        st.download_button(
            "Snapshot, as JSON",
            lambda: json.dumps(analysis_record(analysis), ensure_ascii=False, indent=2),
            f"{name}.json",
            "application/json",
            on_click="ignore",
            icon=":material/download:",
        )
    text.footnotes("Every figure here follows from the sums. The events stream from a command:")
    st.code(f"steerline experiments export {analysis.experiment} events", language=None)
