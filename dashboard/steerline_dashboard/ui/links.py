"""A view is its URL: the page's path, and query parameters for all else."""

from importlib.resources import files
from typing import NoReturn
from urllib.parse import urlencode, urlsplit

import streamlit as st
from markupsafe import Markup

SCRIPT = Markup(files(__package__).joinpath("links.js").read_text("utf-8"))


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


def go(**query: str) -> NoReturn:
    """Shows another view of this page."""
    st.query_params.from_dict(query)
    st.rerun()
