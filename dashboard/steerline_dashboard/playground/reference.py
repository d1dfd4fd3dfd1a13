"""Every method of the gateway, with its parameters."""

import streamlit as st
from markupsafe import Markup

from steerline.parameters import facts_in_words, kind_in_words
from steerline.v1.generation_pb2 import MethodInfo
from steerline_dashboard.ui import text
from steerline_dashboard.ui.methods import Methods
from steerline_dashboard.ui.tables import table


def show(methods: Methods) -> None:
    listing = st.expander(
        f"All {len(methods.by_name)} methods", key="_reference", on_change="rerun"
    )
    if listing.open:
        with listing:
            columns = ["Method", "Kind", "Does", "Parameters"]
            table(columns, map(_row, methods.by_name.values()), name="Methods")


def _row(method: MethodInfo) -> list[str]:
    parameters = (
        text.joined(text.specs([parameter.name]), text.muted(facts_in_words(parameter)))
        for parameter in method.parameters
    )
    name = Markup("<b>{}</b>").format(method.traits.name)
    return [name, kind_in_words(method), method.traits.summary, text.joined(*parameters, by="<br>")]
