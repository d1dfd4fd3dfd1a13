"""What a feature finds in the store, put there before the clock starts. Each returns its name."""

from functools import cache
from random import Random
from uuid import uuid4

from benchmarks.features import tables
from benchmarks.features.tables import CRITERION, VARIANTS
from steerline import Client

MODEL = "distilbert/distilgpt2"
TOKENS = 16
METRICS = ["length", "repetition"]
WRITERS = ["greedy", "sample"]


def unanswered(client: Client, count: int) -> str:
    """A new prompt set each time, for which two variants would have `count` outputs."""
    rows = tables.prompts(Random(), count // 2)
    return client.evaluator.create_prompt_set(uuid4().hex, rows).name


def writers(client: Client, count: int) -> str:
    for name in WRITERS:
        lengths = {"min_tokens": TOKENS, "max_tokens": TOKENS}
        client.evaluator.create_variant(name, methods=[name], model=MODEL, **lengths)
    return unanswered(client, count)


@cache
def outputs(client: Client, count: int) -> str:
    name = unanswered(client, count)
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
    client.studies.create(name, run(client, 2 * (count // 6 + 1)), CRITERION, simulated=True)
    client.studies.import_ratings(name, tables.ratings(Random(), count), simulated=True)
    return name


def experiment(client: Client, count: int) -> str:
    """A new one each time, with no events."""
    name = uuid4().hex
    client.experiments.create(name, {"arms": [{"name": arm} for arm in VARIANTS]}, simulated=True)
    return name


@cache
def traffic(client: Client, count: int) -> str:
    client.experiments.report(name := experiment(client, 0), tables.events(Random(), count))
    return name


def generator(client: Client, count: int) -> str:
    """A new catalogue each time, with an extractive variant of the same name."""
    name = uuid4().hex
    client.queries.import_items(name, tables.items(Random(), count))
    return client.queries.create_variant(name, catalogue=name, arm="extractive").name


@cache
def catalogue(client: Client, count: int) -> str:
    """Its first item has stored queries."""
    name = generator(client, count)
    client.queries.suggest(item_id=tables.item_id(0), variant=name, wait=True)
    return name
