"""Prints scores and comparisons as tables."""

from collections.abc import Collection
from itertools import groupby

from steerline import figures
from steerline.cli.terminal import print_table, print_text
from steerline.figures import decimals_for, estimate_cells, title, value_cells
from steerline.records import verdict
from steerline.v1.metrics_pb2 import Result
from steerline.v1.runs_pb2 import Run

_VALUE_COLUMNS = ("value", "95% interval", "n", "failed")


def print_scores(results: Collection[Result]) -> None:
    rows = [[title(result), *value_cells(result, decimals_for([result]))] for result in results]
    print_table([["metric", *_VALUE_COLUMNS], *rows])
    _print_notes(results)


def print_comparison(run: Run) -> None:
    samples = f", {run.samples} samples a prompt" if run.samples > 1 else ""
    print_text(f"Run {run.name}, on the prompt set {run.prompt_set}{samples}")
    if run.results:
        print_compared(run.results, run.baseline, "metric")
        if len(run.variants) > 1 and any(each.HasField("references") for each in run.variants):
            print_text(figures.REFERENCES_NOTE)


def print_compared(found: Collection[Result], baseline: str, subject: str) -> None:
    compares = len({result.variant for result in found} - {baseline})
    against = [f"less {baseline}", "interval", "verdict"] if compares else []
    rows = [[subject, "variant", *_VALUE_COLUMNS, *against]]
    for _, group in groupby(found, lambda result: result.name):
        results = list(group)
        decimals = decimals_for(results)
        rows += [[""]] if compares else []
        for index, result in enumerate(results):
            row = ["" if index else title(result), result.variant, *value_cells(result, decimals)]
            if result.HasField("difference"):
                row += [
                    *estimate_cells(result.difference, f"+.{decimals}f"),
                    verdict(result) or "-",
                ]
            elif compares:
                row += ["", "", "baseline"]
            rows.append(row)
    print_table([[""], *rows])
    if compares:
        print_text(f"\n{figures.pairing_note(subject, compares)}")
    if warning := figures.repetition_warning(found, baseline):
        print_text(f"\n{warning}")
    _print_notes(found)


def _print_notes(results: Collection[Result]) -> None:
    """Each reason once, with all that it applies to, and then each signature."""
    if notes := figures.notes(results):
        print_text("\n".join(["", *notes]))
    if signatures := dict.fromkeys(f"  {each.signature}" for each in results if each.signature):
        print_text("\n".join(["", "Signatures:", *signatures]))
