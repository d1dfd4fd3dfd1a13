"""Prints scores and comparisons as tables."""

import math
from collections.abc import Collection, Iterable
from itertools import groupby

from steerline.cli.terminal import print_table, print_text
from steerline.records import direction_in_words, verdict
from steerline.v1.agreement_pb2 import Statistic
from steerline.v1.metrics_pb2 import Difference, Result
from steerline.v1.runs_pb2 import Run

_ARROWS = {"higher": " ↑", "lower": " ↓", "neither": ""}
_VALUE_COLUMNS = ("value", "95% interval", "n", "failed")


def print_scores(results: Collection[Result]) -> None:
    rows = [[_title(result), *_value_cells(result, _decimals([result]))] for result in results]
    print_table([["metric", *_VALUE_COLUMNS], *rows])
    _print_notes(results)


def print_comparison(run: Run) -> None:
    samples = f", {run.samples} samples a prompt" if run.samples > 1 else ""
    print_text(f"Run {run.name}, on the prompt set {run.prompt_set}{samples}")
    if run.results:
        print_compared(run.results, run.baseline, "metric")
        if len(run.variants) > 1 and any(each.HasField("references") for each in run.variants):
            print_text(
                "`references` is each prompt's first reference, judged against the others. With "
                "one fewer to match, it is at a disadvantage on the metrics that use references."
            )


def print_compared(found: Collection[Result], baseline: str, subject: str) -> None:
    compares = len({result.variant for result in found} - {baseline})
    against = [f"less {baseline}", "interval", "verdict"] if compares else []
    rows = [[subject, "variant", *_VALUE_COLUMNS, *against]]
    for _, group in groupby(found, lambda result: result.name):
        results = list(group)
        decimals = _decimals(results)
        rows += [[""]] if compares else []
        for index, result in enumerate(results):
            row = ["" if index else _title(result), result.variant, *_value_cells(result, decimals)]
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
        print_text(
            "\nDifferences are paired by prompt. Their intervals and verdicts are at 95% for each "
            f"{subject}, corrected for {compares} comparison(s)."
        )
    _print_notes(found)


def _title(result: Result) -> str:
    return result.name + _ARROWS[direction_in_words(result.direction)]


def _value_cells(result: Result, decimals: int) -> list[str]:
    prompts = f" in {result.prompt_count} prompts" * (result.prompt_count != result.output_count)
    counts = f"{result.output_count}{prompts}", str(result.failed_count)
    return [*estimate_cells(result, f".{decimals}f"), *counts]


def estimate_cells(estimate: Result | Difference | Statistic, form: str) -> list[str]:
    value = f"{estimate.value:{form}}" if estimate.HasField("value") else "-"
    has_interval = estimate.HasField("low")
    return [value, f"[{estimate.low:{form}}, {estimate.high:{form}}]" if has_interval else "-"]


def _decimals(results: Iterable[Result]) -> int:
    """The same for all variants: four digits of the largest value."""
    largest = max(abs(result.value) for result in results)
    return max(0, min(6, 3 - math.floor(math.log10(largest or 1))))


def _print_notes(results: Collection[Result]) -> None:
    """Each reason once, with all that it applies to, and then each signature."""
    places: dict[str, tuple[dict[str, None], dict[str, None]]] = {}
    for result in results:
        # With no value, the reason for having no difference says nothing new.
        about_difference = result.difference.reason if result.HasField("value") else ""
        for reason in filter(None, [result.reason, about_difference]):
            names, variants = places.setdefault(reason, ({}, {}))
            names[result.name] = variants[result.variant] = None
    notes = [
        f"{', '.join(names)}{' of ' * any(variants)}{', '.join(variants)}: {reason}"
        for reason, (names, variants) in places.items()
    ]
    if notes:
        print_text("\n".join(["", *notes]))
    if signatures := dict.fromkeys(f"  {each.signature}" for each in results if each.signature):
        print_text("\n".join(["", "Signatures:", *signatures]))
