from datetime import UTC, datetime, timedelta

import pytest

from steerline import Client
from steerline.v1.events_pb2 import Impression
from tests.server.evaluator import refused
from tests.server.experiments import DESIGN, START, made_up_events

USERS = [f"user-{number}" for number in range(40)]
THREE_ARMS = {"arms": [{"name": name} for name in "abc"], "salt": "fixed"}


def arms_of(experiments, name, field="arm"):
    return [getattr(experiments.assign(name, user), field) for user in USERS]


def impressions_in(experiments, name, phase):
    return sum(arm.sums.impressions for arm in experiments.analyze(name, phase=phase).arms)


def test_a_launch_freezes_every_default_and_may_be_repeated(experiments, fresh):
    made = experiments.create(name := fresh(), DESIGN)
    design = made.phases[0].design
    assert design.control == "a"
    assert all(map(design.HasField, ["salt", "metric", "min_lift", "planned_users"]))
    assert experiments.create(name, DESIGN) == made == next(experiments.list())
    with refused("ALREADY_EXISTS", name):
        experiments.create(name, DESIGN | {"min_lift": 0.2})


@pytest.mark.parametrize(
    ("design", "phrase"),
    [
        ({"arms": [{"name": "a"}]}, "two or more"),
        ({"arms": [{"name": "a"}, {"name": "A"}]}, "look like one name"),
        ({"arms": [{"name": "a"}, {"name": "=b"}]}, "letters, digits"),
        ({"arms": [{"name": "a"}, {"name": "b", "weight": 0}]}, "arms[1].weight"),
        (DESIGN | {"control": "c"}, "unknown arm 'c'"),
        (DESIGN | {"min_lift": float("nan")}, "min_lift"),
    ],
)
def test_a_bad_design_is_refused(experiments, fresh, design, phrase):
    with refused("INVALID_ARGUMENT", phrase):
        experiments.create(fresh(), design)


def test_an_arm_that_is_off_serves_the_control_and_moves_no_one(experiments, fresh):
    experiments.create(name := fresh(), THREE_ARMS)
    before = arms_of(experiments, name)
    assert set(before) == set("abc")
    experiments.switch_arm(name, "b", on=False)
    experiments.start_phase(name, THREE_ARMS | {"min_lift": 0.2})
    assert arms_of(experiments, name) == before
    assert arms_of(experiments, name, "served_arm") == [arm.replace("b", "a") for arm in before]
    assert arms_of(experiments, name, "fallback") == [arm == "b" for arm in before]
    with refused("FAILED_PRECONDITION", "is the control"):
        experiments.switch_arm(name, "a", on=False)
    experiments.switch_arm(name, "b", on=True)
    assert arms_of(experiments, name, "served_arm") == before


def test_a_change_starts_a_phase_that_counts_apart(experiments, fresh):
    experiments.create(name := fresh(), DESIGN)
    retried = [Impression(id="1", user_id="u", arm="b")]
    experiments.report(name, retried)
    assert len(experiments.start_phase(name, DESIGN).phases) == 1
    first, second = experiments.start_phase(name, {"arms": [{"name": "a"}, {"name": "c"}]}).phases
    assert (second.number, second.design.salt) == (2, first.design.salt)
    assert experiments.assign(name, "u").phase == 2
    assert experiments.report(name, retried).duplicate_count == 1
    late = [{"phase": 1, "arm": "b"}, {"time": START, "arm": "b"}, {"arm": "c"}]
    events = [Impression(id=f"l{n}", user_id="u", **e) for n, e in enumerate(late)]
    assert experiments.report(name, events).earlier_phase_count == 2
    assert [impressions_in(experiments, name, phase) for phase in (1, 2, None)] == [3, 1, 1]


def test_an_ended_experiment_serves_one_arm_and_counts_only_its_past(experiments, fresh):
    experiments.create(name := fresh(), THREE_ARMS)
    experiments.end(name, keep="c")
    assert set(arms_of(experiments, name, "served_arm")) == {"c"}
    times = START, datetime.now(UTC) + timedelta(seconds=1)
    reply = experiments.report(name, [Impression(id=str(t), user_id="u", time=t) for t in times])
    assert (reply.stored_count, reply.after_end_count, impressions_in(experiments, name, 1)) == (
        2,
        1,
        1,
    )
    with refused("FAILED_PRECONDITION", "has ended"):
        experiments.start_phase(name, DESIGN)


def test_events_and_variants_are_not_deleted_by_accident(experiment_server, experiments, fresh):
    name, variant = fresh(), fresh()
    design = {"arms": [{"name": "a"}, {"name": "b", "variant": variant}]}
    with refused("NOT_FOUND", "unknown variant"):
        experiments.create(name, design)
    with Client(experiment_server) as client:
        client.evaluator.create_variant(variant)
        experiments.create(name, design)
        experiments.report(name, [Impression(id="1", user_id="u")])
        with refused("FAILED_PRECONDITION", f"used by the experiment {name}"):
            client.evaluator.delete_variant(variant, force=True)
        with refused("FAILED_PRECONDITION", "--force"):
            experiments.delete(name)
        experiments.delete(name, force=True)
        client.evaluator.delete_variant(variant)
    with refused("NOT_FOUND", "unknown experiment"):
        experiments.assign(name, "u")


def test_a_plan_may_learn_from_an_experiment(experiments, fresh):
    experiments.create(name := fresh(), DESIGN)
    with refused("FAILED_PRECONDITION", "150 clicks"):
        experiments.plan(like=name)
    experiments.report(name, made_up_events(0, 1500, 300))
    learned = experiments.plan(like=name, weights=[3, 1], users_per_day=100)
    blind = experiments.plan(ctr=experiments.analyze(name).arms[0].ctr, weights=[3, 1])
    # Its users see about five impressions each.
    assert 3 < blind.users / learned.users < 7
    assert learned.arm_users[0] / learned.arm_users[1] == pytest.approx(3, rel=0.01)
    assert learned.days == -(-learned.users // 100)


def test_generate_serves_the_users_arm_and_counts_no_impression(client, fresh):
    name, short, long = fresh(), fresh(), fresh()
    for variant, tokens in ((short, 1), (long, 3)):
        client.evaluator.create_variant(variant, max_tokens=tokens, min_tokens=tokens)
    arms = [{"name": "a", "variant": short}, {"name": "b", "variant": long}, {"name": "c"}]
    client.experiments.create(name, THREE_ARMS | {"arms": arms})
    users = dict(zip(arms_of(client.experiments, name), USERS, strict=True))

    def served(arm):
        reply = client.generate("Hi", experiment=name, user_id=users[arm])
        assert reply.assignment == client.experiments.assign(name, users[arm])
        return reply.variant, reply.generated_tokens, reply.assignment.fallback

    assert [served("a"), served("b")] == [(short, 1, False), (long, 3, False)]
    client.experiments.switch_arm(name, "b", on=False)
    assert served("b") == (short, 1, True)
    *_, last = client.stream("Hi", experiment=name, user_id=users["b"])
    assert last.result.assignment.arm == "b"
    with refused("FAILED_PRECONDITION", "an external system"):
        served("c")
    with refused("INVALID_ARGUMENT", "must be given together"):
        client.generate("Hi", user_id="u")
    with refused("INVALID_ARGUMENT", "the experiment fixes it"):
        client.generate("Hi", experiment=name, user_id="u", variant=short)
    assert impressions_in(client.experiments, name, 1) == 0
