"""Sets the measurements against their targets, as a Markdown table."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import harmonic_mean
from typing import Any

from benchmarks.reporting import table, verdict
from benchmarks.resident import MB
from benchmarks.speed.rows import GRPC, IN_PROCESS, Load, Row
from benchmarks.speed.tasks import Measurement

Results = Mapping[tuple[str, Load], Measurement]

_FIGURES = ["Tokens/s", "First token ms", "Peak MB", "Start s"]
_OURS = ["Work × clients", "Requests", "In process tokens/s", "gRPC tokens/s", *_FIGURES[1:]]
_THEIRS = ["Against", *_FIGURES, "Ratio", "Target", "Result"]
_NO_FIGURES = [""] * (len(_FIGURES) - 1)


def speed_table(rows: Sequence[Row], results: Results) -> str:
    return table(_OURS + _THEIRS, [line for row in rows for line in _lines(row, results)])


def _lines(row: Row, results: Results) -> Iterator[list[object]]:
    ours, inside = results[row.system, row.load], results.get((IN_PROCESS, row.load))
    inside = inside if row.system == GRPC else None
    start = [row.load, ours.requests, f"{inside.speed:.1f}" if inside else "", *_figures(ours)]
    comparisons = list(_comparisons(row, results))
    if not comparisons:
        yield start + [""] * len(_THEIRS)
    for against, speed, figures, target in comparisons:
        ratio = ours.speed / speed
        outcome = [f"{ratio:.2f}×", f"{target:g}×", verdict(ratio >= target)]
        yield [*start, against, f"{speed:.1f}", *figures, *outcome]
        start = [""] * len(_OURS)


def _comparisons(row: Row, results: Results) -> Iterator[tuple[str, float, list[Any], float]]:
    if row.least_speed:
        yield "a fixed speed", row.least_speed, _NO_FIGURES, 1
    for target in row.targets:
        parts = [results.get((target.system, load)) for load in target.loads]
        if len(parts) > 1:
            speeds = [part.speed for part in parts if part]
            each = (f"{load.method} {x:.0f}" for load, x in zip(target.loads, speeds, strict=True))
            yield f"own {', '.join(each)}", harmonic_mean(speeds), _NO_FIGURES, target.ratio
        elif theirs := parts[0]:
            name = f"own {target.load}" if target.system == GRPC else target.system
            against = f"{name} ({theirs.setup})" if theirs.setup else name
            yield against, theirs.speed, _figures(theirs)[1:], target.ratio


def _figures(one: Measurement) -> list[Any]:
    wait = one.first_token_seconds
    milliseconds = "" if wait is None else round(1000 * wait)
    return [f"{one.speed:.1f}", milliseconds, one.peak_bytes // MB, round(one.start_seconds)]
