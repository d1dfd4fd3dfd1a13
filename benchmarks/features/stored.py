"""What a feature finds in the store, put there before the clock starts. Each returns its name."""

from functools import cache
from random import Random

from benchmarks.features import tables
from benchmarks.features.tables import CRITERION, VARIANTS
from steerline import Client

MODEL = "distilbert/distilgpt2"
TOKENS = 16
METRICS = ["length", "repetition"]
WRITERS = ["greedy", "sample"]


@cache
def prompts(client: Client, count: int) -> str:
    rows = tables.prompts(Random(), count)
    return client.evaluator.create_prompt_set(f"prompts-{count}", rows).name


def writers(client: Client, count: int) -> str:
    """With prompts for `count` outputs."""
    for name in WRITERS:
        lengths = {"min_tokens": TOKENS, "max_tokens": TOKENS}
        client.evaluator.create_variant(name, methods=[name], model=MODEL, **lengths)
    return prompts(client, count // len(WRITERS))


@cache
def outputs(client: Client, count: int) -> str:
    name = prompts(client, count // len(VARIANTS))
    client.evaluator.import_outputs(name, tables.outputs(Random(), count))
    return name


@cache
def run(client: Client, count: int) -> str:
    made = client.evaluator.create_run(outputs(client, count), VARIANTS, METRICS)
    return client.evaluator.wait_for_run(made.name).name


@cache
def runs(client: Client, count: int) -> str:
    """Tops the store up to so many."""
    for _ in range(count - len(list(client.evaluator.list_runs()))):
        last = client.evaluator.create_run(outputs(client, 4), VARIANTS, METRICS[:1])
        client.evaluator.wait_for_job(last.job.name)
    return ""


@cache
def study(client: Client, count: int) -> str:
    """With three ratings for each item."""
    name = f"study-{count}"
    client.studies.create(name, run(client, count // 3 + 2), CRITERION, simulated=True)
    client.studies.import_ratings(name, tables.ratings(Random(), count), simulated=True)
    return name


def experiment(client: Client, count: int) -> str:
    """A new one each time, with no events."""
    name = f"experiment-{len(list(client.experiments.list()))}"
    client.experiments.create(name, {"arms": [{"name": arm} for arm in VARIANTS]}, simulated=True)
    return name


@cache
def traffic(client: Client, count: int) -> str:
    client.experiments.report(name := experiment(client, 0), tables.events(Random(), count))
    return name


def generator(client: Client, count: int) -> str:
    """A new catalogue each time, with an extractive variant of the same name."""
    name = f"catalogue-{len(list(client.queries.list()))}"
    client.queries.import_items(name, tables.items(Random(), count))
    return client.queries.create_variant(name, catalogue=name, arm="extractive").name


@cache
def catalogue(client: Client, count: int) -> str:
    """Its first item has stored queries."""
    name = generator(client, count)
    client.queries.suggest(item_id=tables.item_id(0), variant=name, wait=True)
    return name
