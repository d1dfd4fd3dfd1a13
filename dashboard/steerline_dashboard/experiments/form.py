"""The form that plans an experiment and launches it."""

import streamlit as st

from steerline.v1 import experiments_pb2 as pb
from steerline.v1.variants_pb2 import ListVariantsRequest, ListVariantsResponse
from steerline_dashboard import session
from steerline_dashboard.ui import links, text
from steerline_dashboard.ui.failures import shown_in_place
from steerline_dashboard.ui.tables import MOST_CHOICES

_METRICS = {
    "CTR": pb.EXPERIMENT_METRIC_CTR,
    "Clicks a user": pb.EXPERIMENT_METRIC_CLICKS_PER_USER,
}
_SERVED = ("generation", "queries")
_MOST_ARMS = 32
_WEIGHTS_IN_A_ROW = 4


def show() -> None:
    text.heading("Plan an experiment", above=links.link("← Experiments", "experiments"))
    fields, plan = st.columns([3, 2], gap="large")
    with fields:
        first, second = st.columns(2)
        name = first.text_input("Name", max_chars=64)
        description = second.text_input("Description", max_chars=2000, placeholder="Optional")
        design = _arms()
        _rules(design)
        simulated = st.checkbox("Its traffic will be simulated")
    with plan, st.container(border=True):
        _plan(design)
    with fields:
        text.footnotes("Users are the unit: each keeps one arm. The design is frozen at launch.")
        if st.button("Launch", type="primary", disabled=not design.planned_users):
            with shown_in_place():
                launched = session.client().experiments.create(
                    name.strip(), design, description=description, simulated=simulated
                )
                links.go(experiment=launched.name)


def _arms() -> pb.ExperimentDesign:
    request = ListVariantsRequest(page_size=MOST_CHOICES)
    stored = session.client().call("ListVariants", request, ListVariantsResponse).variants
    served = [variant.name for variant in stored if variant.WhichOneof("kind") in _SERVED]
    first, second = st.columns(2)
    variants = first.multiselect(
        "Variants",
        served,
        max_selections=_MOST_ARMS,
        placeholder="Choose the arms" if served else "Save one in the Playground",
        key="variant",
        bind="query-params",
    )
    externals = second.multiselect(
        "External arms",
        [],
        accept_new_options=True,
        max_selections=_MOST_ARMS,
        placeholder="Type a name",
        help="Systems that you serve yourself.",
        key="external",
        bind="query-params",
    )
    arms = [pb.Arm(name=name, variant=name) for name in variants]
    arms += [pb.Arm(name=name) for name in externals if name not in variants]
    for at, arm in enumerate(arms):
        if at % _WEIGHTS_IN_A_ROW == 0:
            columns = st.columns(_WEIGHTS_IN_A_ROW)
        label, key = f"Weight of {text.label(arm.name)}", f"weight.{arm.name}"
        column = columns[at % _WEIGHTS_IN_A_ROW]
        arm.weight = column.number_input(
            label, 0.001, 1e6, 1.0, 1.0, "%g", key, bind="query-params"
        )
    return pb.ExperimentDesign(arms=arms)


def _rules(design: pb.ExperimentDesign) -> None:
    first, second = st.columns(2)
    names = [arm.name for arm in design.arms]
    design.control = (
        first.selectbox(
            "Control", names, placeholder="One of the arms", key="control", bind="query-params"
        )
        or ""
    )
    metric = second.selectbox("Primary metric", _METRICS, key="metric", bind="query-params")
    design.metric = _METRICS[metric]
    first, second = st.columns(2)
    design.segments.extend(
        first.multiselect(
            "Segments",
            ["head", "tail"],
            accept_new_options=True,
            placeholder="None",
            help="Groups that your service puts impressions in.",
            key="segment",
            bind="query-params",
        )
    )
    with second:
        advice = "A guardrail: the share of impressions that must show an arm's own text."
        design.min_coverage = _percent("Least coverage", "coverage", 0, 100, 0, advice)


def _plan(design: pb.ExperimentDesign) -> None:
    """Sets the smallest useful lift and, if there is a plan, the planned users."""
    client = session.client()
    st.subheader("How long it takes", anchor=False)
    first, second = st.columns(2)
    with first:
        relative = "Relative to the control: 10% takes a CTR of 3% to 3.3%."
        usual = design.min_lift * 100
        design.min_lift = _percent("Smallest useful lift", "lift", 0.01, 1000, usual, relative)
        power = _percent("Chance of finding it", "power", 50, 99.9, 80)
    daily = second.number_input(
        "New users a day", 1, 10**10, 10_000, 1000, key="daily", bind="query-params"
    )
    earlier = client.call(
        "ListExperiments", pb.ListExperimentsRequest(), pb.ListExperimentsResponse
    )
    like = st.selectbox(
        "Or take the CTR and its spread from",
        [each.name for each in earlier.experiments if not each.simulated],
        index=None,
        placeholder="An earlier experiment",
        help="Users who come back say more, so this usually needs far fewer.",
        key="like",
        bind="query-params",
    )
    with second:
        ctr = None if like else _percent("Control's CTR", "ctr", 0.001, 99, 3)
    control_first = sorted(design.arms, key=lambda arm: arm.name != design.control)
    weights = [arm.weight for arm in control_first] if len(design.arms) > 1 else []
    with shown_in_place():
        plan = client.experiments.plan(
            ctr=ctr,
            like=like,
            min_lift=design.min_lift,
            weights=weights,
            power=power,
            users_per_day=daily,
        )
        design.planned_users = plan.users
        first, second = st.columns(2)
        first.metric("Users", f"{plan.users:,}")
        second.metric("Days", f"{plan.days:,}")
        text.footnotes(
            "" if weights else "This is for two equal arms, until you choose them.",
            "You may look at the results every day. A test with only one look, at the end, would "
            f"need about {plan.fixed_horizon_users:,} users.",
        )


def _percent(
    label: str, key: str, least: float, most: float, usual: float, advice: str | None = None
) -> float:
    """As a fraction."""
    bounds = float(least), float(most), float(usual)
    typed = st.number_input(f"{label}, %", *bounds, 1.0, "%g", key, advice, bind="query-params")
    return round(typed / 100, 12)
