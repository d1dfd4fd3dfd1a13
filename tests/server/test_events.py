import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from steerline import AsyncClient, Client, SteerlineError
from steerline.v1.events_pb2 import Click, Impression, ReportEventsRequest, ReportEventsResponse
from tests.server.evaluator import refused
from tests.server.experiments import (
    DESIGN,
    START,
    assert_counted_exactly,
    date_of,
    made_up_events,
    serving_experiments,
)
from tests.server.gateway import wait_until


def keys(events):
    return sorted((type(event).__name__, event.id) for event in events)


@pytest.fixture
def name(experiments, fresh):
    return experiments.create(fresh(), DESIGN, simulated=True).name


@pytest.mark.parametrize("seed", range(3))
def test_running_sums_equal_a_recount_in_any_order_and_batching(experiments, name, seed):
    events, draw = made_up_events(seed, 600, 60), random.Random(seed)
    cuts = sorted(draw.sample(range(len(events)), 30))
    batches = [events[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
    replies = [experiments.report(name, batch) for batch in batches + batches[:3]]
    assert sum(reply.stored_count for reply in replies) == len(set(keys(events)))
    assert [reply.duplicate_count for reply in replies[-3:]] == list(map(len, batches[:3]))
    assert_counted_exactly(experiments.analyze(name), events)
    assert keys(experiments.list_events(name)) == sorted(set(keys(events)))


def test_a_table_of_the_same_counts_gives_the_same_analysis(experiments, name):
    events = made_up_events(0, 3000, 2000)
    experiments.report(name, events)
    clicked = {event.impression_id for event in events if isinstance(event, Click)}
    rows = [
        {"user": e.user_id, "arm": e.arm, "impressions": 1, "clicks": int(e.id in clicked)}
        | {"date": date_of(e), "segment": e.segment}
        | {"fallbacks": int(e.fallback), "empties": int(e.empty)}
        for e in experiments.list_events(name)
        if isinstance(e, Impression)
    ]
    live = experiments.analyze(name)
    design = {"control": "a", "planned_users": live.design.planned_users}
    table = experiments.analyze_counts(rows, design)
    assert live.arms[1].HasField("low")
    for field in ("verdict", "reason", "days", "arms", "segments", "series"):
        assert getattr(table, field) == getattr(live, field)


async def test_an_early_click_counts_once_its_impression_comes(experiment_server, name):
    async with AsyncClient(experiment_server) as client:
        await client.experiments.report(name, [Click(id="1", impression_id="1")])
        assert (await client.experiments.analyze(name)).health.orphan_clicks == 1
        await client.experiments.report(name, [Impression(id="1", user_id="u")])
        analysis = await client.experiments.analyze(name)
        arm = (await client.experiments.assign(name, "u")).arm
    assert analysis.health.orphan_clicks == 0
    assert [each.arm for each in analysis.arms if each.sums.clicks] == [arm]


@pytest.mark.parametrize(
    ("fields", "phrase"),
    [
        ({"id": ""}, "impressions[1]: id: must have 1 to 128"),
        ({"id": "good"}, "'good' was used for another user_id"),
        ({"user_id": "a\0"}, "user_id: must have"),
        ({"arm": "B"}, "unknown arm 'B'"),
        ({"segment": "tails"}, "did you mean tail?"),
        ({"phase": 2}, "phase: must be from 1 to 1; got 2"),
        ({"phase": -1}, "phase: must be from 1 to 1; got -1"),
        ({"time": {"seconds": 0}}, "time: must be from 2000"),
        ({"time": {"seconds": 1_700_000_000_000}}, "to a day from now"),
        ({"fallback": True, "empty": True}, "at most one"),
    ],
)
def test_a_bad_event_is_named_and_its_batch_is_not_stored(experiments, name, fields, phrase):
    bad = Impression(**{"id": "bad", "user_id": "v"} | fields)
    with refused("INVALID_ARGUMENT", phrase):
        experiments.report(name, [Impression(id="good", user_id="u"), bad])
    assert list(experiments.list_events(name)) == []


def test_a_batch_has_a_limit_and_the_client_keeps_to_it(experiment_server, experiments, name):
    clicks = [Click(id=str(number), impression_id="x") for number in range(10_001)]
    request = ReportEventsRequest(experiment=name, clicks=clicks)
    with Client(experiment_server) as client, refused("INVALID_ARGUMENT", "10000"):
        client.call("ReportEvents", request, ReportEventsResponse)
    assert experiments.report(name, clicks, validate_only=True).stored_count == 10_001
    assert experiments.analyze(name).health.orphan_clicks == 0


def test_only_days_that_have_passed_count(experiments, name):
    now = datetime.now(UTC)
    days = [Impression(id=str(n), user_id="u", time=now - timedelta(n)) for n in range(-1, 6)]
    experiments.report(name, days)
    assert experiments.analyze(name).days == 5
    experiments.report(name, [Impression(id="stray", user_id="u", time=START)])
    assert experiments.analyze(name).days == 8


def test_twenty_writers_lose_and_double_nothing_when_a_server_is_killed(database):
    events = made_up_events(0, 2000, 300)
    batches = [events[start::100] for start in range(100)]
    acknowledged = []

    def write(own):
        for batch in own:
            try:
                doomed.experiments.report("x", batch)
                acknowledged.append(batch)
            except SteerlineError:
                # It may or may not have been stored, so it goes again, to the other server.
                survivor.experiments.report("x", batch)

    with (
        serving_experiments(database) as first,
        serving_experiments(database) as second,
        Client(first.address) as doomed,
        Client(second.address) as survivor,
        ThreadPoolExecutor(21) as pool,
    ):
        survivor.experiments.create("x", DESIGN, simulated=True)
        writers = [pool.submit(write, batches[start::20]) for start in range(20)]
        # The other server writes some of the same events meanwhile.
        writers += [pool.submit(survivor.experiments.report, "x", each) for each in batches[:5]]
        wait_until(lambda: len(acknowledged) >= 25)
        first.process.kill()
        for writer in writers:
            writer.result()
        assert len(acknowledged) < len(batches)
        assert keys(survivor.experiments.list_events("x")) == sorted(set(keys(events)))
        assert_counted_exactly(survivor.experiments.analyze("x"), events)
