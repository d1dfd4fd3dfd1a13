"""Who is looking at the page."""

import streamlit as st

from steerline import Client
from steerline.v1.access_pb2 import ApiKey
from steerline_dashboard import gateway
from steerline_dashboard.web.signing_in import cookie_name


def key() -> str:
    return st.context.cookies.get(cookie_name(st.context.headers.get("host", "")), "")


def client() -> Client:
    """Calls with the visitor's key, so the gateway decides what they may do."""
    return gateway.client_for(key())


def identity() -> ApiKey:
    """As of this page's latest full run."""
    found: ApiKey = st.session_state["_identity"]
    return found


def check_in() -> ApiKey:
    st.session_state["_identity"] = gateway.identify(key())
    return identity()
