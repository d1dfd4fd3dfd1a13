"""A run's Outputs tab: what each variant wrote for a prompt, side by side."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean

import streamlit as st
from markupsafe import Markup

from steerline.evaluator import is_unfinished
from steerline.records import Record, output_records
from steerline.v1.generation_pb2 import FINISH_REASON_FALLBACK
from steerline.v1.prompts_pb2 import PromptSlice
from steerline.v1.runs_pb2 import ListRunRowsRequest, ListRunRowsResponse, Run, RunOutput, RunRow
from steerline.v1.variants_pb2 import Variant
from steerline_dashboard import session
from steerline_dashboard.ui import files, results, text
from steerline_dashboard.ui.marks import chip
from steerline_dashboard.ui.tables import Pager

_PROMPTS_IN_A_PAGE = 10
_MOST_ACROSS = 4
_ROWS_THAT_NAME_THE_SCORES = 50
# A download is made in memory.
_MOST_OUTPUTS_IN_A_DOWNLOAD = 200_000
_IN_ORDER = "none"


def show(run: Run) -> None:
    pager = Pager(size=_PROMPTS_IN_A_PAGE)
    choice = _choose(run, pager)
    found = pager.fetch("ListRunRows", ListRunRowsResponse, run=run.name, **choice)
    if not found.rows:
        text.empty(
            "No prompt matches", "Change the search or the slices, or show more than failures."
        )
    else:
        if found.HasField("total_size"):
            text.footnotes(text.counted(found.total_size, "prompt"))
        variants = [v for v in run.variants if v.name in (choice["variants"] or [v.name])]
        st.html(Markup().join(_row(row, variants, choice["order_by_gap"]) for row in found.rows))
    pager.buttons()
    _offer_download(run, choice)


def _choose(run: Run, pager: Pager) -> Record:
    """The fields of the request that say which rows are wanted."""
    bound: Record = {"bind": "query-params", "on_change": pager.restart}
    slices = _slices(run.prompt_set, run.create_time.ToJsonString())
    orders = [*_own_scores(run), _IN_ORDER]
    if (asked := st.query_params.get("gap")) in results.by_score(run.results).keys() - set(orders):
        text.notice(f"{asked} is a score of all the outputs together, so it cannot order them.")
    left, middle, right, last = st.columns(4)
    search = left.text_input(
        "Search", max_chars=200, placeholder="In prompts and outputs", key="search", **bound
    )
    gap = middle.selectbox(
        "Largest gap first, in",
        orders,
        key="gap",
        help="The highest variant's score less the lowest's. With none, prompts keep their order.",
        **bound,
    )
    parts = right.multiselect(
        "Slices", slices, placeholder="All", select_all=False, key="slice", **bound
    )
    names = [variant.name for variant in run.variants]
    variants = last.multiselect(
        "Variants shown", names, placeholder="All", select_all=False, key="shown", **bound
    )
    with st.container(horizontal=True, vertical_alignment="center"):
        failed_only = st.toggle("Only failures", key="failed", **bound)
        if is_unfinished(run.job):
            st.button("Refresh", icon=":material/refresh:")
    return {
        "search": search,
        "order_by_gap": "" if gap == _IN_ORDER else gap,
        "slices": [PromptSlice.FromString(slices[part]) for part in parts],
        "variants": variants,
        "failed_only": failed_only,
    }


@st.cache_data(max_entries=64, show_spinner=False)
def _slices(prompt_set: str, as_of: str) -> dict[str, bytes]:
    """By their labels. A set never changes, but `as_of` tells it from a later one of its name."""

    def label(part: PromptSlice) -> str:
        lengths = f"{part.min_length} to {part.max_length} characters"
        words = f"{part.attribute}: {part.value}" if part.HasField("attribute") else lengths
        return f"{words} ({part.prompt_count})"

    found = session.client().evaluator.list_prompt_slices(prompt_set)
    return {label(part): part.SerializeToString() for part in found}


def _own_scores(run: Run) -> list[str]:
    """The scores that single outputs have, in the order of the results."""
    if len(run.variants) < 2:
        return []
    request = ListRunRowsRequest(run=run.name, page_size=_ROWS_THAT_NAME_THE_SCORES)
    rows = session.client().call("ListRunRows", request, ListRunRowsResponse).rows
    names = {name for row in rows for output in row.outputs for name in output.scores}
    return [name for name in results.by_score(run.results) if name in names]


def _row(row: RunRow, variants: Sequence[Variant], score: str) -> Markup:
    prompt = row.prompt
    facts = [
        *(
            text.shortened(f"{name}: {value}", 60)
            for name, value in sorted(prompt.attributes.items())[:3]
        ),
        f"prompt {prompt.id}",
        f"gap {_figure(row.gap)}" * row.HasField("gap"),
    ]
    cells = (_cell(v, [o for o in row.outputs if o.variant == v.name], score) for v in variants)
    across = math.ceil(len(variants) / math.ceil(len(variants) / _MOST_ACROSS))
    html = Markup(
        '<article class="sl-row"><header>{}<span class="sl-footnotes sl-muted">{}</span></header>'
        '<div class="sl-texts" style="--across:{}">{}</div></article>'
    )
    about = text.joined(*facts, by=" · ")
    return html.format(text.literal(prompt.text), about, across, Markup().join(cells))


def _cell(variant: Variant, outputs: Sequence[RunOutput], score: str) -> Markup:
    values = [output.scores[score] for output in outputs if score in output.scores]
    mean = text.muted(_figure(fmean(values))) if values else ""
    texts = [_text(output) for output in outputs] or [text.muted("Nothing to show.")]
    body = Markup().join(Markup("<p>{}</p>").format(each) for each in texts)
    return Markup("<section><header>{}{}</header>{}</section>").format(chip(variant), mean, body)


def _text(output: RunOutput) -> Markup:
    if output.HasField("error"):
        return text.joined(text.badge("failed", "error"), text.literal(output.error))
    written = text.literal(output.text) if output.text.strip() else text.badge("blank")
    if output.finish_reason == FINISH_REASON_FALLBACK:
        return text.joined(text.badge("fallback", "warning"), written)
    return written


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def _offer_download(run: Run, choice: Record) -> None:
    if max(step.total_count for step in run.job.steps) > _MOST_OUTPUTS_IN_A_DOWNLOAD:
        command = text.specs([f"steerline export outputs {run.name}"])
        text.footnotes(text.joined("This run is too large to download here. Use", command))
        return
    evaluator = session.client().evaluator
    # Each page of an order by gap would sort the whole run again.
    in_order: Record = choice | {"order_by_gap": None}

    def records() -> Iterator[Record]:
        for row in evaluator.list_run_rows(run.name, **in_order):
            yield from output_records(run, row)

    files.download("All that match, as CSV", f"{run.name}-outputs", records)
