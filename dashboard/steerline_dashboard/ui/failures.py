"""What a visitor sees when a call fails."""

from collections.abc import Iterator
from contextlib import contextmanager

import streamlit as st
from grpc import StatusCode

from steerline import SteerlineError
from steerline_dashboard import session
from steerline_dashboard.ui import links, text
from steerline_dashboard.web import signing_in

_RETRY_SECONDS = 2


def show_failure(error: Exception) -> bool:
    """Stands in for the rest of a page. Returns whether the error is one that it explains."""
    if not isinstance(error, SteerlineError):
        return False
    if error.code == StatusCode.UNAUTHENTICATED:
        problem = text.sentence(error.message) if session.key() else ""
        st.html(signing_in.form(links.here(), problem))
    elif error.code == StatusCode.UNAVAILABLE:
        advice = "Nothing that was stored is lost. This page comes back by itself."
        text.empty("The gateway is unavailable", f"{text.sentence(error.message)} {advice}")
        st.session_state["_just_failed"] = True
        _retry()
    else:
        text.notice(text.sentence(error.message), "error")
    return True


@contextmanager
def shown_in_place() -> Iterator[None]:
    """Around an action, such as sending a form: its error shows here, and the page goes on."""
    try:
        yield
    except SteerlineError as error:
        text.notice(text.sentence(error.message), "error")


@st.fragment(run_every=_RETRY_SECONDS)
def _retry() -> None:
    if not st.session_state.pop("_just_failed", False):
        st.rerun()
