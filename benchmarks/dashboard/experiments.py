"""Ten million simulated events from a million users, and the views of their experiment."""

import time
from pathlib import Path

import numpy as np
from sqlalchemy import Connection, create_engine

from steerline import Client
from steerline_server.store import experiments, running_sums
from steerline_server.store.bulk import write_rows
from steerline_server.store.event_rows import DAY_MILLISECONDS, OWN_TEXT
from steerline_server.store.experiment_schema import clicks, impressions

NAME, ARMS, SEGMENTS = "big", ("a", "b", "c"), ("head", "tail")
EVENTS, USERS, DAYS, BATCHES = 10_000_000, 1_000_000, 28, 50

VIEWS = {
    "Experiments": ("/experiments", "table[aria-label=Experiments]"),
    "An experiment, with its charts": (
        f"/experiments?experiment={NAME}",
        "[data-testid=stColumn]:last-child [data-testid=stVegaLiteChart] .marks",
    ),
    "Planning an experiment": ("/experiments?new=1", "[data-testid=stMetricValue]"),
}


def fill(client: Client, database: Path) -> None:
    """With the store's own writers, since the API takes minutes to check so many events."""
    design = {"arms": [{"name": arm} for arm in ARMS], "segments": SEGMENTS}
    client.experiments.create(NAME, design, simulated=True)
    engine, random = create_engine(f"sqlite:///{database}"), np.random.default_rng(0)
    for batch in range(BATCHES):
        with engine.begin() as db:
            _add_batch(db, random, batch)
    sums = [arm.sums for arm in client.experiments.analyze(NAME).arms]
    assert sum(each.impressions + each.clicks for each in sums) == EVENTS


def _add_batch(db: Connection, random: np.random.Generator, batch: int) -> None:
    """All the events of some users. One event in 20 is a click."""
    experiment, size = experiments.lock(db, NAME), EVENTS // BATCHES
    names = [f"user-{batch:02}-{number:05}" for number in range(USERS // BATCHES)]
    shown, weights = size - size // 20, random.lognormal(0, 1, len(names))
    returns = random.choice(len(names), shown - len(names), p=weights / weights.sum())
    users = np.append(np.arange(len(names)), returns)
    arms, segments = users % len(ARMS), random.integers(len(SEGMENTS), size=shown)
    days = int(time.time() // 86_400) - 1 - random.integers(DAYS, size=shown)
    clicked = random.permutation(shown) < size - shown
    ones, zeros = np.ones(shown, int), np.zeros(shown, int)
    cells = np.column_stack([users, arms, segments, days, ones, clicked, zeros, zeros])
    running_sums.add(db, experiments.phase_rows(db, experiment)[0].id, names, cells)

    key, rows, click_rows = experiment.id, [], []
    for number, (user, arm, segment, day, _, click) in enumerate(cells[:, :6].tolist()):
        event, when = f"{batch:02}-{number:06}", day * DAY_MILLISECONDS
        rows.append((key, event, names[user], 1, arm, segment, when, OWN_TEXT, 1))
        if click:
            click_rows.append((key, event, event, when))
    write_rows(db, impressions, rows)
    write_rows(db, clicks, click_rows)
