"""Each feature, as each interface asks for it."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from benchmarks.features import stored, tables
from benchmarks.features.stored import METRICS, MODEL, TOKENS, WRITERS
from benchmarks.features.tables import CRITERION, VARIANTS
from benchmarks.features.trial import Trial
from benchmarks.features.views import Visit, download, press, reads, upload, visit
from steerline import Client

QUERY_MODEL = "facebook/bart-base"
IN_FLIGHT = 32
"""For a table whose rows are each a call, as a command has by default."""

Work = Callable[[Client, Trial], object]


@dataclass(frozen=True)
class Feature:
    size: int
    """The smaller of the two."""
    unit: str
    python: Work
    """If it returns a job, the clock runs until that ends."""
    command: str
    """With the fields of a `Trial` in braces."""
    dashboard: Visit | None = None
    table: tables.Maker | None = None
    stored: Callable[[Client, int], str] | None = None
    model: str = ""
    """The one that an engine must serve."""
    in_flight: int = 1


def _each(column: str, call: Callable[[Client, str], object]) -> Work:
    def work(client: Client, trial: Trial) -> object:
        texts = (row.text(column) for row in trial.table.rows([column]))
        with ThreadPoolExecutor(IN_FLIGHT) as pool:
            return list(pool.map(lambda text: call(client, text), texts))

    return work


def _count(found) -> int:
    return sum(1 for _ in found)


def _run(size: int, variants, given: Callable[[Client, int], str], model: str = "") -> Feature:
    chosen = [("variant", each) for each in variants] + [("metric", each) for each in METRICS]
    return Feature(
        size,
        "outputs",
        lambda c, t: c.evaluator.create_run(t.stored, variants, METRICS).job,
        "runs create --prompts {stored} " + " ".join(f"--{k} {v}" for k, v in chosen),
        visit(
            "/runs?new=1&prompts={stored}&" + "&".join(f"{k}s={v}" for k, v in chosen),
            press("Start the run"),
            "table[aria-label=Results]",
        ),
        stored=given,
        model=model,
    )


_PROMPT = "The issue focused on"
_ITEM = tables.item_id(0)

FEATURES = {
    "generate": Feature(
        6,
        "tokens",
        lambda c, t: list(c.stream(_PROMPT, seed=1, min_tokens=t.size, max_tokens=t.size)),
        f"generate '{_PROMPT}' --model {MODEL} --seed 1 --min-tokens {{size}} "
        "--max-tokens {size}",
        # The Playground has no least length, and with this seed the model does not end sooner.
        visit(
            "/playground?a=sample&seed=1&max_tokens={size}",
            press("Generate"),
            reads("{size} tokens · "),
        ),
        model=MODEL,
    ),
    "generate-table": Feature(
        16,
        "prompts",
        _each("prompt", lambda c, text: c.generate(text, min_tokens=TOKENS, max_tokens=TOKENS)),
        f"generate --input {{file}} --model {MODEL} --min-tokens {TOKENS} --max-tokens {TOKENS}",
        table=tables.prompts,
        model=MODEL,
        in_flight=IN_FLIGHT,
    ),
    "score": Feature(
        2000,
        "outputs",
        lambda c, t: c.evaluator.score(t.table, ["bleu", "rouge"]),
        "score {file} --metric bleu --metric rouge",
        table=tables.scored,
    ),
    "import-prompts": Feature(
        10_000,
        "prompts",
        lambda c, t: c.evaluator.create_prompt_set(t.new, t.table),
        "prompts import {file} --name {new}",
        visit("/runs?new=1", upload, press("Store the prompts"), reads("It begins")),
        table=tables.prompts,
    ),
    "import-outputs": Feature(
        10_000,
        "outputs",
        lambda c, t: c.evaluator.import_outputs(t.stored, t.table),
        "outputs import {file} --prompts {stored}",
        table=tables.outputs,
        stored=stored.unanswered,
    ),
    "run": _run(16, WRITERS, stored.writers, MODEL),
    "run-imported": _run(4000, VARIANTS, stored.outputs),
    "export": Feature(
        4000,
        "outputs",
        lambda c, t: _count(c.evaluator.list_run_rows(t.stored)),
        "export outputs {stored} --format csv",
        visit("/runs?run={stored}&tab=Outputs", download("All that match, as CSV")),
        stored=stored.run,
    ),
    "list-runs": Feature(
        20,
        "runs",
        lambda c, t: _count(c.evaluator.list_runs()),
        "runs list",
        visit("/runs", "table[aria-label=Runs]"),
        stored=stored.runs,
    ),
    "create-study": Feature(
        4000,
        "items",
        lambda c, t: c.studies.create(t.new, t.stored, CRITERION, simulated=True),
        f"studies create {{new}} --run {{stored}} --criterion {CRITERION} --simulated",
        stored=stored.run,
    ),
    "import-ratings": Feature(
        10_000,
        "ratings",
        lambda c, t: c.studies.import_ratings(t.new, t.table, simulated=True),
        "studies import {new} {file} --simulated",
        table=tables.ratings,
    ),
    "study-results": Feature(
        10_000,
        "ratings",
        lambda c, t: c.studies.get_results(t.stored),
        "studies results {stored}",
        visit("/studies?study={stored}&tab=Results", "table[aria-label=Correlations]"),
        stored=stored.study,
    ),
    "agreement": Feature(
        10_000,
        "ratings",
        lambda c, t: c.studies.measure_agreement(t.table),
        "agreement {file}",
        table=tables.ratings,
    ),
    "import-events": Feature(
        10_000,
        "events",
        lambda c, t: c.experiments.report(t.stored, t.table),
        "experiments import {stored} {file}",
        table=tables.events,
        stored=stored.experiment,
    ),
    "assign": Feature(
        10_000,
        "events stored",
        lambda c, t: c.experiments.assign(t.stored, t.new),
        "experiments assign {stored} {new}",
        stored=stored.traffic,
    ),
    "experiment-results": Feature(
        10_000,
        "events stored",
        lambda c, t: c.experiments.analyze(t.stored),
        "experiments results {stored}",
        visit(
            "/experiments?experiment={stored}",
            "[data-testid=stColumn]:last-child [data-testid=stVegaLiteChart] .marks",
        ),
        stored=stored.traffic,
    ),
    "analyze": Feature(
        10_000,
        "users",
        lambda c, t: c.experiments.analyze_counts(t.table, {"control": VARIANTS[0]}),
        f"experiments analyze {{file}} --control {VARIANTS[0]}",
        table=tables.users,
    ),
    "train": Feature(
        2,
        "steps",
        lambda c, t: c.controllers.train(
            "prefix", t.new, t.table, model=MODEL, steps=t.size, batch_size=4
        ),
        f"train prefix --data {{file}} --name {{new}} --model {MODEL} --steps {{size}} "
        "--batch-size 4",
        table=lambda dice, steps: tables.labelled(dice, 40),
    ),
    "suggest": Feature(
        3,
        "titles",
        _each("title", lambda c, title: c.queries.suggest(title)),
        "queries suggest --input {file}",
        table=tables.items,
        model=QUERY_MODEL,
        in_flight=IN_FLIGHT,
    ),
    "import-items": Feature(
        10_000,
        "items",
        lambda c, t: c.queries.import_items(t.new, t.table),
        "queries import {new} {file}",
        table=tables.items,
    ),
    "precompute": Feature(
        100,
        "items",
        lambda c, t: c.queries.precompute(t.stored, t.stored),
        "queries precompute {stored} --variant {stored}",
        stored=stored.generator,
    ),
    "look-up": Feature(
        10_000,
        "items stored",
        lambda c, t: c.queries.suggest(item_id=_ITEM, variant=t.stored),
        f"queries suggest --item {_ITEM} --variant {{stored}}",
        visit(f"/queries?catalogue={{stored}}&search={_ITEM}", "table[aria-label=Items]"),
        stored=stored.catalogue,
    ),
}
