"""Mounts the element that static/rate.js defines."""

import streamlit as st

_LOADER = """export default async function () {
  await import(new URL("/rater/static/rate.js", location.href));
}"""


def show() -> None:
    html = "<steerline-rate></steerline-rate>"
    st.components.v2.component("steerline.rate", html=html, js=_LOADER)(key="rate")
