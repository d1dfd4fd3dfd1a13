"""An experiment on simulated traffic. Its lifts are planted, and say nothing of the variants."""

import random
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

from steerline import Client
from steerline.v1.events_pb2 import Click, Impression

NAME = "simulated-search-box"
USERS, DAYS = 18_000, 14
# Of each arm, against the first.
LIFTS = (0, -0.02, 0.18)
# Each segment's CTR, and how often it has no text of its own.
SEGMENTS = {"head": (0.1, 0.005), "tail": (0.06, 0.04)}


def add_experiment(client: Client, variants: Sequence[str]) -> None:
    arms = variants[: len(LIFTS)]
    design = {
        "arms": [{"name": name, "variant": name} for name in arms],
        "segments": list(SEGMENTS),
        "min_coverage": 0.95,
        "planned_users": USERS,
    }
    description = "Made-up users and clicks, with a lift planted in one arm"
    client.experiments.create(NAME, design, description=description, simulated=True)
    client.experiments.report(NAME, _traffic(arms))


def _traffic(arms: Sequence[str]) -> Iterator[Impression | Click]:
    """Users differ in how often they come back, and in how readily they click."""
    draw = random.Random(0)
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    for number in range(USERS):
        user, arm = f"simulated-{number:05}", draw.randrange(len(arms))
        days_ago, keenness = draw.uniform(0, DAYS), draw.gammavariate(4, 1 / 4) * (1 + LIFTS[arm])
        for visit in range(1 + int(draw.lognormvariate(0.3, 0.8))):
            key, segment = f"{user}-{visit}", draw.choice(list(SEGMENTS))
            time = today - timedelta(days_ago * (draw.random() if visit else 1))
            ctr, misses = SEGMENTS[segment]
            shown = {"segment": segment, "fallback": draw.random() < misses, "time": time}
            yield Impression(id=key, user_id=user, arm=arms[arm], phase=1, **shown)
            if draw.random() < ctr * keenness:
                yield Click(id=key, impression_id=key, time=time)
