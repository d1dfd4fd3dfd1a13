"""A study's progress, and its raters with their personal links."""

from urllib.parse import urljoin, urlsplit

import streamlit as st

from steerline.addresses import is_local
from steerline.study_records import rater_record
from steerline.v1.studies_pb2 import RaterProgress, Study
from steerline_dashboard import session
from steerline_dashboard.ui import links, text
from steerline_dashboard.ui.failures import shown_in_place
from steerline_dashboard.ui.files import download
from steerline_dashboard.ui.tables import table
from steerline_dashboard.web import signing_in

MOST_RATERS = 100

_REFRESH_SECONDS = 5
_NUMBERS = ("Rated", "Skipped", "Flagged", "Seconds an item", "Checks passed")


def show(study: Study) -> None:
    if not study.design.run:
        _progress(study.name)
        return
    progress, invitations = st.columns([2, 1], gap="large")
    with progress:
        _progress(study.name)
    with invitations:
        _invite(study)
        with st.container():
            _show_links(study)
        _manage(study)


@st.fragment(run_every=_REFRESH_SECONDS)
def _progress(name: str) -> None:
    study = session.client().studies.get(name)
    items, ratings, latest = st.columns(3)
    items.metric("Items complete", f"{study.complete_count:,} of {study.item_count:,}")
    wanted = f" of {study.item_count * study.design.raters_per_item:,}" * bool(study.design.run)
    ratings.metric("Ratings", f"{study.rating_count:,}{wanted}")
    has_time = study.HasField("rating_time")
    latest.metric("Last rating", text.ago(study.rating_time).striptags() if has_time else "none")
    if not study.raters:
        needed = text.counted(study.design.raters_per_item, "rater")
        text.empty("No raters yet", f"Each item needs {needed}. Invite them by name.")
        return
    busiest = sorted(study.raters, key=lambda rater: -rater.rated_count)[:MOST_RATERS]
    numbers = _NUMBERS if study.check_count else _NUMBERS[:-1]
    rows = [_row(study, rater)[: 1 + len(numbers)] for rater in busiest]
    table(["Rater", *numbers], rows, numeric=numbers, name="Raters")
    if len(study.raters) > MOST_RATERS:
        text.footnotes(f"The busiest {MOST_RATERS} of {len(study.raters):,}. The export has all.")
    label = {"simulated": study.design.simulated}
    records = [rater_record(rater) | label for rater in study.raters]
    download("Export the counts", f"{study.name}-raters", lambda: records)


def _row(study: Study, rater: RaterProgress) -> list[str]:
    is_out = study.design.run and not rater.invited
    counts = rater.rated_count, rater.skipped_count, rater.flagged_count
    return [
        text.joined(rater.rater, text.badge("no queue") if is_out else ""),
        *(f"{count:,}" for count in counts),
        f"{rater.median_seconds:.1f}" if rater.HasField("median_seconds") else "-",
        f"{rater.checks_passed_count} of {rater.checks_rated_count}",
    ]


def _invite(study: Study) -> None:
    with st.form("invite", clear_on_submit=True):
        name = st.text_input("Rater's name", max_chars=64, placeholder="Such as ann or li.na")
        if st.form_submit_button("Invite", type="primary"):
            _issue(study, name.strip(), new_key=False)


def _issue(study: Study, rater: str, *, new_key: bool) -> None:
    # Taken first: any use of the session may stop the script, and the secret comes only once.
    issued = _issued()
    with shown_in_place():
        secret = session.client().studies.invite_rater(study.name, rater, new_key=new_key).secret
        issued[rater] = secret or issued.get(rater, "")
        st.rerun()


def _issued() -> dict[str, str]:
    """The keys that this visit has issued, by rater. Nothing else keeps them."""
    found: dict[str, str] = st.session_state.setdefault("_rater_keys", {})
    return found


def _show_links(study: Study) -> None:
    site, queue = st.context.url or "", links.url("rate", study=study.name)
    issued = {rater: _issued()[rater] for rater in reversed(_invited(study)) if rater in _issued()}
    for rater, secret in issued.items():
        if secret:
            text.write(f"Send {rater} this personal link. It shows only now.")
        else:
            text.write(f"{rater} has a link already. After it, this opens the study:")
        path = signing_in.link(secret, queue) if secret else queue
        st.code(urljoin(site, path), language=None, wrap_lines=True)
    if issued and is_local(f"{urlsplit(site).hostname}:0"):
        text.footnotes("Links work on this machine only, until the dashboard serves TLS to others.")


def _invited(study: Study) -> list[str]:
    return [rater.rater for rater in study.raters if rater.invited]


def _manage(study: Study) -> None:
    if not (invited := _invited(study)):
        return
    with st.expander("Replace a link, or dismiss a rater"):
        rater = st.selectbox("Rater", invited)
        with st.container(horizontal=True):
            renews = st.button("New link", help="The old one stops working, in every study.")
            dismisses = st.button("Dismiss", help="Their ratings stay.")
        if renews:
            _issue(study, rater, new_key=True)
        if dismisses:
            with shown_in_place():
                session.client().studies.dismiss_rater(study.name, rater)
                st.rerun()
