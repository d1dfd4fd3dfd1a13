"""The four arms under simulated traffic. Its lifts are planted, and say nothing of the arms.

Only what a page would show is real: each arm's own query for an item, or its fallback.
"""

import random
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta

from steerline import Client
from steerline.v1.events_pb2 import Click, Impression
from steerline.v1.query_service_pb2 import SuggestQueriesResponse

NAME = "simulated-search-box"
USERS, DAYS = 24_000, 14
CTRS = {"head": 0.1, "tail": 0.06}
# Of each arm's own queries. The first is the control.
LIFTS = {"item2query": 0.1, "item2item2query": -0.05, "extractive": -0.05, "generated": 0.2}
FALLBACK_LIFT = -0.4

Pages = Mapping[str, Sequence[SuggestQueriesResponse]]
"""By arm, what it shows for each item."""


def add_experiment(client: Client, catalogue: str, variants: Mapping[str, str]) -> None:
    design = {
        "arms": [{"name": arm, "variant": variants[arm]} for arm in LIFTS],
        "segments": list(CTRS),
        "planned_users": USERS,
    }
    description = "Made-up users and clicks, with a lift planted in each arm"
    client.experiments.create(NAME, design, description=description, simulated=True)
    ids = [each.item.id for each in client.queries.list_items(catalogue)]
    pages = {
        arm: [client.queries.suggest(item_id=each, variant=variant) for each in ids]
        for arm, variant in variants.items()
    }
    client.experiments.report(NAME, _traffic(pages))


def _traffic(pages: Pages) -> Iterator[Impression | Click]:
    """Users differ in how often they come back, and in how readily they click."""
    draw = random.Random(0)
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    for number in range(USERS):
        user, arm = f"simulated-{number:05}", draw.choice(list(LIFTS))
        days_ago, keenness = draw.uniform(0, DAYS), draw.gammavariate(4, 1 / 4)
        for visit in range(1 + int(draw.lognormvariate(0.3, 0.8))):
            key, page = f"{user}-{visit}", draw.choice(pages[arm])
            time = today - timedelta(days_ago * (draw.random() if visit else 1))
            shown = {"segment": page.segment, "fallback": page.fallback, "time": time}
            yield Impression(id=key, user_id=user, arm=arm, phase=1, **shown)
            lift = FALLBACK_LIFT if page.fallback else LIFTS[arm]
            if draw.random() < CTRS[page.segment] * keenness * (1 + lift):
                yield Click(id=key, impression_id=key, time=time)
