"""`steerline metrics`, `score`, `measure` and `similarity`."""

from collections.abc import Iterator, Sequence

from steerline.cli.gateways import Gateway
from steerline.cli.printing import print_messages
from steerline.cli.progress import progress_bar
from steerline.cli.results import print_scores
from steerline.cli.terminal import print_json, print_note, print_table, print_text
from steerline.columns import read_scored
from steerline.errors import invalid
from steerline.records import direction_in_words, result_record
from steerline.specs import method_name
from steerline.tables import Table
from steerline.v1.metrics_pb2 import MetricInfo
from steerline.v1.prompts_pb2 import Example
from steerline.wording import unknown


async def print_metrics(gateway: Gateway, name: str | None, as_json: bool) -> None:
    async with gateway.evaluator() as evaluator:
        metrics = {metric.name: metric for metric in await evaluator.list_metrics()}
    if name is not None and (name := method_name(name)) not in metrics:
        raise invalid(unknown("metric", name, metrics))
    chosen = [metrics[name]] if name else list(metrics.values())
    if as_json:
        print_messages(chosen)
    else:
        print_text("\n\n".join(map(_metric_entry, chosen)))


async def score(gateway: Gateway, table: Table, metrics: Sequence[str], as_json: bool) -> None:
    variants: set[str] = set()

    def noting_variants() -> Iterator[Example]:
        for example in read_scored(table):
            variants.add(example.variant)
            yield example

    async with gateway.evaluator() as evaluator:
        with progress_bar() as progress:
            total = None if progress.disable else sum(1 for _ in read_scored(table))
            bar = progress.add_task("Scoring", total=total)
            results = await evaluator.score(
                noting_variants(),
                metrics,
                on_progress=lambda done: progress.update(bar, completed=done),
            )
    if as_json:
        print_json({name: result_record(result) for name, result in results.items()})
    else:
        print_scores(results.values())
    if len(variants) > 1:
        print_note(
            f"These scores pool the file's {len(variants)} variants. To compare them, use "
            "`steerline outputs import` and `steerline runs create`."
        )


async def print_similarity(gateway: Gateway, text: str, model: str | None, as_json: bool) -> None:
    async with gateway.evaluator() as evaluator:
        reply = await evaluator.compare_tokens(text, model)
    size = len(reply.tokens)
    matrix = [reply.similarities[row * size : (row + 1) * size] for row in range(size)]
    if as_json:
        print_json({"tokens": list(reply.tokens), "matrix": matrix})
        return
    rows = [
        [number, repr(token), *(f"{value:5.2f}" for value in values)]
        for number, (token, values) in enumerate(zip(reply.tokens, matrix, strict=True), 1)
    ]
    print_table([["", "", *(f"{number:5}" for number in range(1, size + 1))], *rows])


def _metric_entry(metric: MetricInfo) -> str:
    scores = []
    for each in metric.scores:
        direction = direction_in_words(each.direction)
        scores.append(each.name + ("" if direction == "neither" else f" ({direction} is better)"))
    lines = [f"{metric.name}{' (uses a model)' * metric.uses_model}: {metric.summary}"]
    lines.append(f"  gives {', '.join(scores)}")
    if needs := [column for column in metric.needs if column != "text"]:
        lines.append(f"  needs {', '.join(needs)}")
    for parameter in metric.parameters:
        default = parameter.default_value and f"default {parameter.default_value}"
        choices = f"one of {', '.join(parameter.choices)}" if parameter.choices else ""
        facts = "; ".join(filter(None, [default, choices])) or "no default"
        lines += [f"  {parameter.name}: {facts}", f"      {parameter.help}"]
    return "\n".join(filter(str.strip, lines))
