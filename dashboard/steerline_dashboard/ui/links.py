"""A view is its URL: the page's path, and query parameters for all else."""

from importlib.resources import files
from typing import NoReturn
from urllib.parse import urlencode, urlsplit

import streamlit as st
from markupsafe import Markup

SCRIPT = Markup(files(__package__).joinpath("links.js").read_text("utf-8"))

# The first of these that a URL has says what its view is of.
_SUBJECTS = ("base", "new", "run", "study", "experiment", "catalogue")


def url(page: str, **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value}, doseq=True)
    return f"/{page}?{given}" if given else f"/{page}"


def link(label: str, page: str, **query: object) -> Markup:
    return Markup('<a class="sl-link" data-view href="{}">{}</a>').format(url(page, **query), label)


def button(label: str, page: str, **query: object) -> Markup:
    """A link that looks like the page's main button."""
    return Markup('<a class="sl-button" data-view href="{}">{}</a>').format(
        url(page, **query), label
    )


def here() -> str:
    query = {name: st.query_params.get_all(name) for name in st.query_params}
    return url(urlsplit(st.context.url or "").path.strip("/"), **query)


def forget_last_view() -> None:
    """Streamlit would carry one run's tab and filters over to the next, or one study's."""
    asked = st.query_params
    subject = [(name, asked[name]) for name in _SUBJECTS if name in asked][:1]
    last, older_keys = st.session_state.get("_view", ([], set()))
    if subject != last:
        if last:
            for key in set(st.session_state) - older_keys:
                # The keys that are bound to the URL are those with no underscore first.
                if not str(key).startswith("_"):
                    del st.session_state[key]
        st.session_state["_view"] = subject, set(st.session_state)


def go(**query: str) -> NoReturn:
    """Shows another view of this page."""
    st.query_params.from_dict(query)
    st.rerun()
