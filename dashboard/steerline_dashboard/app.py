"""Runs for each view: finds who is looking, then shows the page that their role allows."""

from collections.abc import Collection
from functools import partial
from importlib import import_module
from importlib.resources import files
from typing import NamedTuple

import streamlit as st
from markupsafe import Markup

from steerline import SteerlineError
from steerline.credentials import role_in_words
from steerline.v1.access_pb2 import ApiKey
from steerline.v1.roles_pb2 import ROLE_CALLER, Role
from steerline_dashboard import gateway, session
from steerline_dashboard.session import ANALYSTS
from steerline_dashboard.ui import links, text
from steerline_dashboard.ui.failures import show_failure

_LOGO = files("steerline_dashboard.ui").joinpath("logo.svg").read_text("utf-8")
_CALLERS = (ROLE_CALLER, *ANALYSTS)


class Page(NamedTuple):
    path: str
    """Also its package, whose `page.show` draws it."""
    roles: Collection[Role.ValueType] | None
    """None for a page that signs its visitors in by itself."""


PAGES = [
    Page("playground", _CALLERS),
    Page("runs", ANALYSTS),
    Page("studies", ANALYSTS),
    Page("experiments", ANALYSTS),
    Page("queries", ANALYSTS),
    Page("controllers", ANALYSTS),
    Page("system", _CALLERS),
    Page("rate", None),
]


def main() -> None:
    st.set_page_config(layout="wide", page_icon=_LOGO)
    st.logo(_LOGO)
    st.html(Markup("<style>{}</style>").format(text.STYLE))
    st.html(
        Markup('<script class="sl-hidden">{}</script>').format(links.SCRIPT),
        unsafe_allow_javascript=True,
    )
    try:
        visitor: ApiKey | SteerlineError = session.check_in()
    except SteerlineError as error:
        visitor = error
    role = visitor.role if isinstance(visitor, ApiKey) else None
    pages = {
        page.path: st.Page(
            partial(_show, page, visitor),
            title=page.path.capitalize(),
            url_path=page.path,
            visibility="visible" if role in (page.roles or ()) else "hidden",
        )
        # With an icon, Streamlit would have the browser fetch it from Google.
        for page in PAGES
    }

    def go_home() -> None:
        if not isinstance(visitor, SteerlineError):
            st.switch_page(pages["runs" if role in ANALYSTS else "playground"])
        elif session.key(rater=True) and not session.key():
            st.switch_page(pages["rate"])
        else:
            show_failure(visitor)

    home = st.Page(go_home, title="Steerline", default=True, visibility="hidden")
    st.navigation([home, *pages.values()], position="top").run()


def _show(page: Page, visitor: ApiKey | SteerlineError) -> None:
    st.set_page_config(page_title=f"{page.path.capitalize()} · Steerline")
    if page.roles is not None:
        if isinstance(visitor, SteerlineError):
            show_failure(visitor)
            # A script that is stopped keeps the values of the widgets that it did not draw.
            st.stop()
        _show_account(visitor)
        if visitor.role not in page.roles:
            held = role_in_words(visitor.role)
            text.empty(f"This page is not for the role {held}", "Ask an admin for another key.")
            return
    links.forget_last_view()
    import_module(f"steerline_dashboard.{page.path}.page").show()


def _show_account(visitor: ApiKey) -> None:
    label = gateway.site().label
    parts = [text.badge(label, "warning")] if label else []
    if visitor.name:
        who = Markup("<span>{} · {}</span><button>Sign out</button>")
        parts.append(who.format(visitor.owner, role_in_words(visitor.role)))
    account = Markup('<form class="sl-account" method="post" action="/sign-out">{}</form>')
    st.html(account.format(Markup().join(parts)))
