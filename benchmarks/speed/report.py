"""Sets the measurements against their targets, as a Markdown table."""

from collections.abc import Iterator, Mapping, Sequence

from benchmarks.reporting import table, verdict
from benchmarks.resident import MB
from benchmarks.speed.rows import GRPC, IN_PROCESS, Load, Row
from benchmarks.speed.tasks import Measurement

Results = Mapping[tuple[str, Load], Measurement]

_FIGURES = ["Tokens/s", "First token ms", "Peak MB"]
_OURS = ["Work × clients", "Requests", "In process tokens/s", "gRPC tokens/s", *_FIGURES[1:]]
_THEIRS = ["Against", *_FIGURES, "Ratio", "Target", "Result"]


def speed_table(rows: Sequence[Row], results: Results) -> str:
    return table(_OURS + _THEIRS, [line for row in rows for line in _lines(row, results)])


def _lines(row: Row, results: Results) -> Iterator[list[object]]:
    ours, inside = results[GRPC, row.load], results.get((IN_PROCESS, row.load))
    start = [row.load, ours.requests, f"{inside.speed:.1f}" if inside else "", *_figures(ours)]
    measured = [target for target in row.targets if (target.system, target.load) in results]
    if not measured:
        yield start + [""] * len(_THEIRS)
    for target in measured:
        theirs = results[target.system, target.load]
        name = f"own {target.load}" if target.system == GRPC else target.system
        ratio = ours.speed / theirs.speed
        outcome = [f"{ratio:.2f}×", f"{target.ratio:g}×", verdict(ratio >= target.ratio)]
        against = f"{name} ({theirs.setup})" if theirs.setup else name
        yield [*start, against, *_figures(theirs), *outcome]
        start = [""] * len(_OURS)


def _figures(measurement: Measurement) -> list[object]:
    wait = measurement.first_token_seconds
    milliseconds = "" if wait is None else round(1000 * wait)
    return [f"{measurement.speed:.1f}", milliseconds, measurement.peak_bytes // MB]
