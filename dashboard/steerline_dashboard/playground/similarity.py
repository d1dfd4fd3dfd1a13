"""The heat map of how alike a model's states are at the tokens of a text."""

import streamlit as st

from steerline.v1.metrics_pb2 import CompareTokensResponse
from steerline_dashboard import session
from steerline_dashboard.ui import charts, text
from steerline_dashboard.ui.failures import shown_in_place

KEY = "similarity"

_MOST_TOKENS = 80
_CELL_PIXELS = 12


def show(model: str) -> None:
    st.subheader("Token similarity", anchor=False)
    st.caption(
        "The cosine between the model's last states at each two tokens. Repetition shows as "
        "stripes beside the diagonal."
    )
    given = st.text_area(
        "Text to map",
        key=KEY,
        bind="query-params",
        height=68,
        label_visibility="collapsed",
        placeholder="Type a text, or choose Similarity under an output.",
    )
    if given:
        with shown_in_place():
            if st.session_state.get("_compared", (None,))[0] != (given, model):
                with st.spinner("Reading the text. The first one loads the model."):
                    reply = session.client().evaluator.compare_tokens(given, model)
                st.session_state["_compared"] = (given, model), reply
            _draw(st.session_state["_compared"][1])


def _draw(found: CompareTokensResponse) -> None:
    count = len(found.tokens)
    tokens = [token.replace("\n", "↵") for token in found.tokens[:_MOST_TOKENS]]
    rows = [
        {"i": i, "j": j, "row": row, "column": column, "cosine": found.similarities[i * count + j]}
        for i, row in enumerate(tokens)
        for j, column in enumerate(tokens)
    ]
    # Positions are the keys, since a token may stand twice.
    labels = {"name": "tokens", "value": tokens}
    axis: charts.Spec = {"title": None, "labelExpr": "tokens[datum.value]", "labelOverlap": False}
    axis |= {"labelFontSize": 11, "labelPadding": 4}
    spec = {
        "params": [labels],
        "mark": "rect",
        "encoding": {
            "x": {"field": "j", "type": "ordinal", "axis": axis | {"labelAngle": -90}},
            "y": {"field": "i", "type": "ordinal", "axis": axis},
            "color": {"field": "cosine", "type": "quantitative", "scale": {"scheme": "viridis"}},
            "tooltip": [
                {"field": "row"},
                {"field": "column"},
                {"field": "cosine", "type": "quantitative", "format": ".3f"},
            ],
        },
    }
    side = max(360, _CELL_PIXELS * len(tokens) + 90)
    with st.container(width=side + 90):
        charts.draw(rows, spec, alt="The similarity of each two tokens", height=side)
    if count > len(tokens):
        text.footnotes(f"These are the first {len(tokens)} of its {count} tokens.")
