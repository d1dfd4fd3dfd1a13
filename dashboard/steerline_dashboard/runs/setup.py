"""A run's Setup tab: what it compared, and how."""

import streamlit as st

from steerline.query_arms import generator_record
from steerline.v1.runs_pb2 import Run
from steerline.v1.variants_pb2 import Variant
from steerline_dashboard import session
from steerline_dashboard.ui import links, text
from steerline_dashboard.ui.failures import shown_in_place
from steerline_dashboard.ui.marks import chip
from steerline_dashboard.ui.tables import table


def show(run: Run) -> None:
    columns = ["Variant", "Model", "Methods", "Max tokens", "Description", ""]
    table(columns, map(_row, run.variants), numeric=["Max tokens"], name="Variants")
    text.write(text.muted("Metrics"), text.specs(run.metrics))
    text.write(text.muted("Baseline"), run.baseline, text.muted("· Seed"), str(run.seed))
    with st.popover("Delete this run", icon=":material/delete:"):
        st.write("Its results go too, and the outputs that no other run shares.")
        if st.button("Delete for good", type="primary"):
            with shown_in_place():
                session.client().evaluator.delete_run(run.name)
                links.go()


def _row(variant: Variant) -> list[object]:
    about, recipe = text.literal(variant.description), variant.generation
    if variant.HasField("queries"):
        parts = generator_record(variant.queries)
        specs = [f"{k}={','.join(v) if k == 'types' else v}" for k, v in parts.items() if v]
        return [chip(variant), text.muted("queries"), text.specs(specs), "", about, ""]
    if not variant.HasField("generation"):
        return [chip(variant), text.muted(str(variant.WhichOneof("kind"))), "", "", about, ""]
    specs = list(variant.method_specs) or ["sample"]
    chat = "true" * (recipe.chat or recipe.HasField("system"))
    query = {"a": specs, "model": recipe.model, "max_tokens": recipe.max_tokens, "chat": chat}
    more = [f"min_tokens={recipe.min_tokens}"] * bool(recipe.min_tokens) + ["chat"] * bool(chat)
    more += [f"system={recipe.system}"] * bool(recipe.system)
    return [
        chip(variant),
        text.literal(recipe.model),
        text.specs([*specs, *more]),
        recipe.max_tokens,
        about,
        links.link("Try its methods", "playground", **query),
    ]
