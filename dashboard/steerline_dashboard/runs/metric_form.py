"""Choosing a run's metrics, with a form for each from what ListMetrics says of it."""

import streamlit as st

from steerline.v1.metrics_pb2 import MetricInfo, MetricParameter
from steerline.v1.runs_pb2 import Run
from steerline_dashboard import session
from steerline_dashboard.ui import text


def choose(base: Run | None) -> list[str]:
    """Specs, with those of the base run."""
    offered = {metric.name: metric for metric in session.client().evaluator.list_metrics()}
    if base:
        text.write(text.specs(base.metrics))
    names = st.multiselect(
        "More metrics" if base else "Metrics to measure",
        offered,
        placeholder="Choose" if base else "All that need no model and suit the prompts",
        select_all=False,
        key="metrics",
        bind="query-params",
    )
    return [*(base.metrics if base else ()), *(_spec(offered[name]) for name in names)]


def _spec(metric: MetricInfo) -> str:
    needs = " ".join(f"Needs {column}." for column in metric.needs if column != "text")
    loads = "Loads a model." * metric.uses_model
    text.write(text.specs([metric.name]), text.muted(f"{metric.summary} {needs} {loads}"))
    if not metric.parameters:
        return metric.name
    with st.container(horizontal=True):
        values = {
            each.name: _field(each, f"_{metric.name}.{each.name}") for each in metric.parameters
        }
    given = ",".join(f"{name}={value}" for name, value in values.items() if value)
    return f"{metric.name}:{given}".removesuffix(":")


def _field(parameter: MetricParameter, key: str) -> str | None:
    label, words = text.label(parameter.name), text.label(parameter.help)
    default = parameter.default_value or "unset"
    choices = parameter.choices or ["true", "false"] * (default in ("true", "false"))
    if choices:
        return st.selectbox(
            label, list(choices), None, key=key, help=words, placeholder=default, width=200
        )
    return st.text_input(label, key=key, help=words, placeholder=default, width=200).strip()
