"""Gateways for experiments, and made-up events with a plain recount of them."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import pytest

from steerline import Client
from steerline.v1.events_pb2 import Click, Impression
from tests.server.gateway import serving

DESIGN = {"arms": [{"name": "a"}, {"name": "b"}], "segments": ["head", "tail"]}
START = datetime(2025, 3, 1, tzinfo=UTC)


def serving_experiments(database: str):
    return serving("--only=evaluator", STEERLINE_DATABASE=database)


@pytest.fixture(scope="session")
def experiment_server(shared_database) -> Iterator[str]:
    with serving_experiments(shared_database) as served:
        yield served.address


@pytest.fixture
def experiments(experiment_server):
    with Client(experiment_server) as client:
        yield client.experiments


def made_up_events(seed: int, count: int, users: int) -> list[Impression | Click]:
    """In a random order, with repeats, double clicks, orphans, and a few users in both arms."""
    draw = random.Random(seed)
    events: list[Impression | Click] = []
    for number in range(count):
        user, outcome, key = draw.randrange(users), draw.random(), f"{seed}-{number}"
        impression = Impression(
            id=key,
            user_id=f"用户'{user}",
            arm="ab"[(user + (draw.random() < 0.01)) % 2],
            time=START + timedelta(seconds=draw.randrange(9 * 86_400)),
            segment=draw.choice(["head", "tail", None]),
            fallback=outcome < 0.1,
            empty=outcome > 0.9,
        )
        events += [impression] * draw.choices([0, 1, 2], [1, 16, 3])[0]
        clicks = draw.choices([0, 1, 2], [6, 3, 1])[0]
        events += [Click(id=f"{key}/{draw.randrange(3)}", impression_id=key) for _ in range(clicks)]
    draw.shuffle(events)
    return events


def assert_counted_exactly(analysis, events) -> None:
    """Compares every sum, overall, by segment and by day, with a count from the events."""
    shown = {event.id: event for event in events if isinstance(event, Impression)}
    clicks = {event.id: event.impression_id for event in events if isinstance(event, Click)}
    clicked, arms = set(clicks.values()), defaultdict(set)
    for event in shown.values():
        arms[event.user_id].add(event.arm)

    def compare(results, wanted) -> None:
        for result in results:
            own = [e for e in shown.values() if arms[e.user_id] == {result.arm} and wanted(e)]
            seen = Counter(event.user_id for event in own)
            hits = Counter(event.user_id for event in own if event.id in clicked)
            assert {field.name: value for field, value in result.sums.ListFields()} == {
                "users": len(seen),
                "impressions": len(own),
                "clicks": hits.total(),
                "impressions_squared": sum(count**2 for count in seen.values()),
                "clicks_squared": sum(count**2 for count in hits.values()),
                "clicks_by_impressions": sum(hits[user] * seen[user] for user in hits),
                "fallbacks": sum(event.fallback for event in own),
                "empties": sum(event.empty for event in own),
            }

    compare(analysis.arms, lambda event: True)
    for each in analysis.segments:
        compare(each.arms, lambda event, name=each.segment: event.segment == name)
    assert [day.date for day in analysis.series] == sorted(set(map(date_of, shown.values())))
    for day in analysis.series:
        compare(day.arms, lambda event, last=day.date: date_of(event) <= last)
    assert analysis.health.mixed_users == sum(len(seen) > 1 for seen in arms.values())
    assert analysis.health.orphan_clicks == sum(key not in shown for key in clicks.values())


def date_of(event: Impression) -> str:
    return event.time.ToDatetime().date().isoformat()
