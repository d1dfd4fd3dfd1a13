"""How results are written out, the same in the terminal and in the dashboard."""

import math
from collections.abc import Collection, Iterable

from steerline.records import direction_in_words, verdict
from steerline.v1.agreement_pb2 import Statistic
from steerline.v1.metrics_pb2 import Difference, Result
from steerline.wording import counted

REFERENCES_NOTE = (
    "`references` is each prompt's first reference, judged against the others. With "
    "one fewer to match, it is at a disadvantage on the metrics that use references."
)

_ARROWS = {"higher": " ↑", "lower": " ↓", "neither": ""}
_REPETITION = ("rep2", "rep3", "rep4", "diversity")


def title(result: Result) -> str:
    return result.name + _ARROWS[direction_in_words(result.direction)]


def value_cells(result: Result, decimals: int) -> list[str]:
    """The value, its interval, how many outputs it rests on, and how many failed."""
    prompts = f" in {counted(result.prompt_count, 'prompt')}"
    prompts *= result.prompt_count != result.output_count
    counts = f"{result.output_count}{prompts}", str(result.failed_count)
    return [*estimate_cells(result, f".{decimals}f"), *counts]


def estimate_cells(estimate: Result | Difference | Statistic, form: str) -> list[str]:
    value = f"{estimate.value:{form}}" if estimate.HasField("value") else "-"
    has_interval = estimate.HasField("low")
    return [value, f"[{estimate.low:{form}}, {estimate.high:{form}}]" if has_interval else "-"]


def decimals_for(results: Iterable[Result]) -> int:
    """The same for all variants: four digits of the largest value."""
    largest = max(abs(result.value) for result in results)
    return max(0, min(6, 3 - math.floor(math.log10(largest or 1))))


def pairing_note(subject: str, comparisons: int) -> str:
    return (
        "Differences are paired by prompt. Their intervals and verdicts are at 95% for each "
        f"{subject}, corrected for {counted(comparisons, 'comparison')}."
    )


def repetition_warning(results: Collection[Result], baseline: str) -> str:
    """Empty unless a variant seems more fluent only because it repeats itself."""

    def those(wanted: str, names: tuple[str, ...]) -> set[str]:
        named = (each for each in results if each.name.partition(":")[0] in names)
        return {result.variant for result in named if verdict(result) == wanted}

    suspects = ", ".join(sorted(those("better", ("perplexity",)) & those("worse", _REPETITION)))
    return suspects and (
        f"{suspects}: lower perplexity than {baseline}, but more repetition, "
        "which lowers perplexity by itself. Read the outputs before calling that fluent."
    )


def notes(results: Iterable[Result]) -> list[str]:
    """Each reason once, with all that it applies to."""
    places: dict[str, tuple[dict[str, None], dict[str, None]]] = {}
    for result in results:
        # With no value, the reason for having no difference says nothing new.
        about_difference = result.difference.reason if result.HasField("value") else ""
        for reason in filter(None, [result.reason, about_difference]):
            names, variants = places.setdefault(reason, ({}, {}))
            names[result.name] = variants[result.variant] = None
    return [
        f"{', '.join(names)}{' of ' * any(variants)}{', '.join(variants)}: {reason}"
        for reason, (names, variants) in places.items()
    ]
