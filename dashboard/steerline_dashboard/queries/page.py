"""The Queries page: the catalogues, one catalogue, or one of its items."""

import streamlit as st

from steerline.evaluator import is_unfinished
from steerline.v1.jobs_pb2 import JOB_STATE_SUCCEEDED, Job, ListJobsRequest, ListJobsResponse
from steerline.v1.query_service_pb2 import ItemCatalogue, ListCataloguesResponse
from steerline_dashboard import session
from steerline_dashboard.queries import arms, clicks, items
from steerline_dashboard.ui import jobs, links, text
from steerline_dashboard.ui.failures import shown_in_place
from steerline_dashboard.ui.tables import Pager, table

_HOW_TO_IMPORT = text.specs(["steerline queries import NAME items.csv"])
_JOBS = {"queries": "Training", "precompute": "Precomputing"}


def show() -> None:
    if not (name := st.query_params.get("catalogue")):
        return _show_list()
    catalogue = session.client().queries.get(name)
    if item_id := st.query_params.get("item"):
        items.show_one(catalogue, item_id)
    else:
        _show_catalogue(catalogue)


def _show_list() -> None:
    text.heading("Queries", "What a product page suggests in its search box")
    pager = Pager()
    if found := pager.fetch("ListCatalogues", ListCataloguesResponse).catalogues:
        columns = ["Catalogue", "Items", "Head", "Tail", "Generators", "Description"]
        table(columns, map(_row, found), numeric=columns[1:5], name="Catalogues")
        pager.buttons()
    else:
        advice = "Import your products and their clicks, and train four ways to suggest queries."
        text.empty("No catalogues yet", advice, _HOW_TO_IMPORT)
    st.subheader("Try the generator that ships", anchor=False)
    arms.try_title(None)


def _row(catalogue: ItemCatalogue) -> list[str]:
    tail = catalogue.item_count - catalogue.head_count
    counts = catalogue.item_count, catalogue.head_count, tail, len(catalogue.variants)
    return [
        links.link(catalogue.name, "queries", catalogue=catalogue.name),
        *(f"{count:,}" for count in counts),
        text.literal(catalogue.description),
    ]


def _show_catalogue(catalogue: ItemCatalogue) -> None:
    latest = _latest_job(catalogue.name)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        text.heading(
            catalogue.name,
            text.counted(catalogue.item_count, "item"),
            f"{catalogue.head_count:,} with clicks (the head)",
            catalogue.description,
            above=links.link("← Queries", "queries"),
        )
        actions = st.container(horizontal=True, width="content")
    with shown_in_place(), actions:
        _actions(catalogue, latest)
    if latest and latest.state != JOB_STATE_SUCCEEDED:
        jobs.follow(latest, _show_job)
    clicks.show(catalogue)
    st.subheader("Items", anchor=False)
    items.show_list(catalogue)
    if arms.serving(catalogue):
        st.subheader("Try a title", anchor=False)
        arms.try_title(catalogue)


def _latest_job(catalogue: str) -> Job | None:
    requests = (ListJobsRequest(kind=kind) for kind in _JOBS)
    pages = (session.client().call("ListJobs", each, ListJobsResponse) for each in requests)
    own = [job for page in pages for job in page.jobs if job.subject == catalogue]
    return max(own, key=lambda job: int(job.name), default=None)


def _actions(catalogue: ItemCatalogue, latest: Job | None) -> None:
    if latest:
        jobs.control(latest)
    if latest and is_unfinished(latest):
        return
    queries, is_trained = session.client().queries, bool(arms.serving(catalogue))
    about = "Builds the four arms from the items and their clicks."
    if st.button("Train", type="secondary" if is_trained else "primary", help=about):
        queries.train(catalogue.name)
        st.rerun()
    if is_trained and st.button("Precompute", help="Stores queries for new and changed items."):
        queries.precompute(catalogue.name)
        st.rerun()


def _show_job(job: Job) -> None:
    text.write(text.strong(_JOBS[job.kind]), jobs.state_badge(job), jobs.progress(job))
    jobs.show_stop(job)
