"""Studies and their queues, with simulated raters."""

import json
import random
import statistics
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations, cycle, permutations, product

import pytest

from steerline import AsyncClient, Client, Credentials, SteerlineError
from steerline.rating_columns import read_rubric
from steerline.study_records import answer_records, item_record, results_record
from steerline.v1.rating_pb2 import (
    QUEUE_STATE_FINISHED,
    QUEUE_STATE_HELD_BY_OTHERS,
    Assignment,
    LeaseItemsRequest,
    LeaseItemsResponse,
    SubmitRatingRequest,
)
from tests.server.databases import KINDS, empty_database
from tests.server.evaluator import refused
from tests.server.gateway import PATIENCE_SECONDS, serving, wait_until
from tests.server.studies import PROMPTS, QUALITY, honest, open_lab, rate_all

FLUENT = {"criterion": "fluency", "score": 5}

lab_database = pytest.fixture(params=KINDS, scope="module", name="lab_database")(empty_database)


@pytest.fixture(scope="module")
def lab(lab_database):
    with open_lab(lab_database) as opened:
        yield opened


@pytest.fixture
def create(lab, fresh):
    def create(criteria=("fluency",), **design) -> str:
        return lab.admin.studies.create(fresh(), "first", criteria, **design).name

    return create


@pytest.fixture
def one_item(create):
    return lambda **design: create(sample_size=1, variants=["vendor-good"], **design)


def next_item(rating, study):
    (assignment,) = rating.lease_items(study).assignments
    return assignment


def test_each_built_in_point_is_described_in_both_languages(lab):
    criteria = {criterion.name: criterion for criterion in lab.admin.studies.list_criteria()}
    wanted = "coherence fluency informativeness factuality relevance attribute_match preference"
    assert criteria.keys() >= set(wanted.split())
    for criterion in criteria.values():
        for texts in (criterion.question, *(point.description for point in criterion.points)):
            assert (texts["en"].isascii(), texts["zh"].isascii()) == (True, False)


def test_ratings_give_means_differences_and_correlations(lab, create):
    study = create(raters_per_item=2)
    orders = [rate_all(lab.rater(study, name), study) for name in ("ann", "bo", "late")]
    assert list(map(len, orders)) == [3 * PROMPTS - 1, 3 * PROMPTS - 1, 0]
    assert [each.material for each in orders[0]] != [each.material for each in orders[1]]
    found = lab.admin.studies.get(study)
    assert (found.complete_count, found.failed_counts) == (found.item_count, {"vendor-same": 1})
    results = lab.admin.studies.get_results(study)
    assert {each.variant: each.value for each in results.results} == QUALITY
    good, _, same = (each.difference for each in results.results)
    assert (good.value, good.significant, good.prompt_count) == (2, True, PROMPTS)
    assert (same.value, same.significant, same.prompt_count) == (0, False, PROMPTS - 1)
    assert results.correlations[0].spearman.value == pytest.approx(1)
    assert lab.admin.studies.get_agreement(study)["fluency"].alpha_ordinal.value == 1


def test_by_default_no_text_recurs_more_often_than_another(lab, create):
    study = create(["preference"], raters_per_item=1, sample_size=1, seed=1)
    done = rate_all(lab.rater(study, "ann"), study, lambda _: {"preference": "both"})
    # Two of the three variants write the same text.
    assert sorted(Counter(text for each in done for text in each.material.texts).values()) == [2, 4]
    assert len(done) == 3


def test_pairs_are_blind_and_shuffled_and_their_sides_are_turned_back(lab, create):
    study = create(["preference", "fluency"], raters_per_item=1, baseline_pairs_only=True)
    rating = lab.rater(study, "ann")
    ahead = rating.lease_items(study, 3).assignments
    assert [each.material for each in rating.lease_items(study, 3).assignments] == [
        each.material for each in ahead
    ]
    done = rate_all(rating, study)
    received = b"".join(each.SerializeToString() for each in [*done, *rating.list_queues()])
    assert b"vendor" not in received
    assert not any(text != text.strip() for each in done for text in each.material.texts)
    choices = Counter(each.judgement.answers[0].value for each in done)
    assert (min(choices["a"], choices["b"]) > 2, choices["both"]) == (True, PROMPTS - 1)
    results = lab.admin.studies.get_results(study)
    assert {each.variant: each.value for each in results.results} == QUALITY
    assert [(w.variant, w.opponent, w.rate.value, w.significant) for w in results.win_rates] == [
        ("vendor-good", "vendor-poor", 1, True),
        ("vendor-same", "vendor-poor", 0.5, False),
    ]
    assert [(m.chosen_count, m.pair_count) for m in results.majorities] == [
        (30, 30),
        (29, 59),
        (29, 29),
    ]
    assert {round(each.pearson.value, 9) for each in results.correlations} == {1}


def test_held_is_not_finished_and_a_skip_passes_the_item_on(lab, one_item):
    study = one_item(raters_per_item=1)
    ann, bo = lab.rater(study, "ann"), lab.rater(study, "bo")
    held, waiting = next_item(ann, study), bo.lease_items(study)
    assert (waiting.state, waiting.retry_time) == (QUEUE_STATE_HELD_BY_OTHERS, held.lease_end_time)
    rated = ann.submit_rating(study, held, {"fluency": 3})
    assert bo.lease_items(study).state == QUEUE_STATE_FINISHED
    ann.submit_rating(study, rated, skip=True, flag="junk\0")
    assert ann.lease_items(study).state == QUEUE_STATE_FINISHED
    assert len(rate_all(bo, study)) == 1
    found = lab.admin.studies.get_agreement(study)["fluency"]
    assert (found.rating_count, found.missing_count) == (1, 1)
    (flagged,) = lab.admin.studies.list_items(study, flagged_only=True)
    assert flagged.ratings[0].judgement.flag == "junk\0"


def test_a_lease_expires_and_a_late_rating_is_kept(lab, one_item):
    study = one_item(raters_per_item=1, lease_seconds=0.1)
    ann, bo = lab.rater(study, "ann"), lab.rater(study, "bo")
    slow = next_item(ann, study)
    wait_until(lambda: rate_all(bo, study))
    assert ann.lease_items(study).state == QUEUE_STATE_FINISHED
    ann.submit_rating(study, slow, {"fluency": 1})
    assert lab.admin.studies.get(study).rating_count == 2


def test_a_repeat_is_stored_once_and_never_undoes_an_amendment(lab, one_item):
    study = one_item()
    rating = lab.rater(study, "ann")
    item = next_item(rating, study)
    with ThreadPoolExecutor(4) as pool:
        replies = list(
            pool.map(lambda _: rating.submit_rating(study, item, {"fluency": 2}), "1234")
        )
    amended = rating.submit_rating(study, replies[0], {"fluency": 5.0})
    assert rating.submit_rating(study, item, {"fluency": 2}) == amended
    with refused("ABORTED", "revision 2"):
        rating.submit_rating(study, item, {"fluency": 1})
    (stored,) = lab.admin.studies.list_items(study, history=True)
    history = [(each.judgement.answers[0].value, each.replaced) for each in stored.ratings]
    assert history == [("2", True), ("5", False)]
    assert lab.admin.studies.get_results(study).results[0].value == 5
    assert not lab.admin.studies.get_results(study, without_raters=["ann"]).results[0].output_count
    assert (rating.get_queue(study).rated_count, rating.get_assignment(study, 1)) == (1, amended)


def test_a_rater_reaches_only_their_own_queue_and_must_follow_the_rubric(lab, one_item):
    study, other = one_item(), one_item()
    ann, bo = lab.rater(study, "ann"), lab.rater(study, "bo")
    item = next_item(ann, study)
    for answers, phrase in [
        ({"fluency": 6}, "one of 1, 2, 3, 4, 5"),
        ({"fluency": [1, 2]}, "takes no side"),
        ({"fluncy": 1}, "did you mean fluency"),
        ({}, "needs one answer"),
    ]:
        with refused("INVALID_ARGUMENT", phrase):
            ann.submit_rating(study, item, answers)
    with refused("NOT_FOUND", "no item number 1"):
        bo.submit_rating(study, Assignment(number=1), {"fluency": 1})
    lab.admin.studies.dismiss_rater(study, "ann")
    for name in (study, other, "none"):
        with refused("NOT_FOUND", "you have no queue"):
            ann.lease_items(name)


def test_a_queues_id_holds_for_no_other_rater_and_no_later_study_of_its_name(lab, one_item):
    studies, study = lab.admin.studies, one_item()
    keys = [studies.invite_rater(study, name, new_key=True).secret for name in ("ann", "bo")]
    ann, bo = map(lab.client, keys)
    request = LeaseItemsRequest(study=study, queue_id=ann.rating.get_queue(study).id)
    assert ann.call("LeaseItems", request, LeaseItemsResponse).assignments
    with refused("NOT_FOUND", "queue_id"):
        bo.call("LeaseItems", request, LeaseItemsResponse)
    studies.delete(study)
    studies.create(study, "first", "fluency")
    studies.invite_rater(study, "ann")
    with refused("NOT_FOUND", "queue_id"):
        ann.call("LeaseItems", request, LeaseItemsResponse)


def test_progress_has_the_median_pace_and_the_time_of_the_last_change(lab, create):
    studies, study = lab.admin.studies, create(sample_size=2, variants=[*QUALITY][:2])
    ann = lab.rater(study, "ann")
    assert not studies.get(study).HasField("rating_time")
    done, times = rate_all(ann, study), []
    for change in (
        lambda: None,
        lambda: ann.submit_rating(study, done[0], skip=True),
        lambda: studies.import_ratings(study, [{"item": 1, "rater": "x"} | FLUENT]),
    ):
        change()
        found = studies.get(study)
        ratings = (each for item in studies.list_items(study) for each in item.ratings)
        paces = [r.seconds for r in ratings if r.rater == "ann" and not r.judgement.skipped]
        assert found.raters[0].median_seconds == pytest.approx(statistics.median(paces))
        times.append(found.rating_time.ToNanoseconds())
    assert (times, ann.get_queue(study).last_number) == (sorted(set(times)), 4)


def test_the_wait_of_a_rating_that_was_made_offline_is_no_part_of_the_pace(lab, create):
    study = create(sample_size=1, variants=[*QUALITY][:2])
    client = lab.client(lab.admin.studies.invite_rater(study, "ann", new_key=True).secret)
    judgement = {"answers": [{"criterion": "fluency", "value": "3"}]}
    first, second = client.rating.lease_items(study, 2).assignments
    # The first was made as soon as it was leased, and the second only now.
    for item, delay in (first, 3600), (second, 0):
        fields = {"number": item.number, "judgement": judgement, "delay_seconds": delay}
        client.call("SubmitRating", SubmitRatingRequest(study=study, **fields), Assignment)
    paces = [r.seconds for item in lab.admin.studies.list_items(study) for r in item.ratings]
    assert min(paces) == 0 < max(paces)


def test_check_items_score_the_rater_and_count_in_no_statistic(lab, create):
    checks = [
        {"text": text, "criterion": "fluency", "score": score}
        for text, score in [("word", 1), ("word", 2), ("word word word", 5)]
    ]
    study = create(sample_size=4, variants=["vendor-good"], checks=checks, check_every=2)
    assert len(rate_all(lab.rater(study, "ann"), study)) == 6
    (ann,) = lab.admin.studies.get(study).raters
    assert (ann.checks_rated_count, ann.checks_passed_count) == (2, 1)
    (bar,) = lab.admin.studies.get_agreement(study)["fluency"].histogram
    assert (bar.score, bar.count) == ("4", 4)


def test_an_own_rubric_of_categories_gives_shares(lab, create):
    point = {"criterion": "size", "kind": "category", "question": "How long?"}
    rubric = read_rubric([point | {"value": v, "description": v} for v in ("Long", "Short")])
    study = create(rubric, sample_size=2, variants=["vendor-good", "vendor-poor"])

    def answer(item):
        return {"size": "long" if honest(item)["fluency"] > 2 else "short"}

    rate_all(lab.rater(study, "ann"), study, answer)
    shares = [(r.name, r.value) for r in lab.admin.studies.get_results(study).results]
    assert shares == [("size=long", 1), ("size=long", 0), ("size=short", 0), ("size=short", 1)]


@pytest.mark.parametrize(
    ("design", "phrase"),
    [
        ({"criteria": ["fluncy"]}, "did you mean fluency"),
        ({"criteria": ["fluency"] * 2}, "given twice"),
        ({"criteria": ["attribute_match"]}, "must know the attribute"),
        ({"criteria": ["preference"], "variants": ["vendor-good"]}, "needs two"),
        ({"sample_size": 31}, "at most the run's 30"),
        ({"raters_per_item": 0}, "raters_per_item"),
        ({"baseline_pairs_only": True}, "no effect"),
        ({"checks": [{"text": "a", "criterion": "fluency", "score": 9}]}, "check item 1"),
    ],
)
def test_a_bad_design_is_refused(create, design, phrase):
    with refused("INVALID_ARGUMENT", phrase):
        create(**design)


def test_imported_ratings_find_their_pairs_either_way_round_and_are_stored_once(lab, create):
    studies, study = lab.admin.studies, create(["preference"], raters_per_item=1)
    pair = {"variant": "vendor-poor", "variant_b": "vendor-good", "criterion": "preference"}
    rows = [pair | {"prompt_id": n, "rater": "Li Na", "score": "B"} for n in range(1, 11)]
    for _ in range(2):
        assert studies.import_ratings(study, rows).complete_count == 10
    assert studies.get_results(study).win_rates[0].win_count == 10
    for change, phrase in [
        ({"score": "a"}, "is stored as"),
        ({"prompt_id": 99}, "line 2: the study"),
    ]:
        with refused("INVALID_ARGUMENT", phrase):
            studies.import_ratings(study, [rows[0] | {"prompt_id": 11}, rows[0] | change])
    with refused("INVALID_ARGUMENT", "holds real ratings"):
        studies.import_ratings(study, rows, simulated=True)
    assert studies.get(study).rating_count == 10


def test_an_export_gives_the_same_statistics_when_it_is_imported(lab, create, fresh):
    studies, name = lab.admin.studies, create(["preference", "fluency"], sample_size=8)
    rate_all(lab.rater(name, "ann"), name)
    rate_all(lab.rater(name, "bo"), name, lambda item: honest(item) | {"fluency": [3, 5]})
    study = studies.get(name)
    rows = [
        answer | item_record(item)
        for item in studies.list_items(name)
        for answer in answer_records(study, item)
    ]
    copy = studies.import_ratings(fresh(), rows).name
    expected = studies.get_agreement(name)
    assert studies.measure_agreement(rows) == studies.get_agreement(copy) == expected
    results = [studies.get_results(each, "vendor-poor") for each in (name, copy)]
    rates = [[(w.variant, w.opponent, w.rate.value) for w in each.win_rates] for each in results]
    assert rates[0] == rates[1]


def noisy_ratings() -> list[dict]:
    draw, rows = random.Random(0), []
    for prompt, pair, rater in product(range(1, PROMPTS), combinations(QUALITY, 2), "xyz"):
        about = {"prompt_id": prompt, "variant": pair[0], "variant_b": pair[1], "rater": rater}
        about["item"] = f"{prompt} {pair}"
        rows.append(
            about | {"criterion": "preference", "score": draw.choice(["a", "a", "b", "both"])}
        )
        rows += [
            about | {"criterion": "fluency", "side": s, "score": draw.randint(1, 5)} for s in "ab"
        ]
    return rows


def figures(results) -> list:
    """Each row of a study's results, with its numbers rounded."""
    parts = json.loads(
        json.dumps(results_record(results)), parse_float=lambda n: round(float(n), 9)
    )
    lists = [parts[name] for name in ("results", "win_rates", "majorities", "correlations")]
    return [
        results.baseline,
        *(sorted(rows, key=lambda row: str(list(row.values())[:3])) for rows in lists),
    ]


def test_results_do_not_depend_on_the_order_of_imported_rows(lab, fresh):
    studies, rows = lab.admin.studies, noisy_ratings()
    orders = rows, rows[::-1], random.Random(1).sample(rows, len(rows))
    names = [studies.import_ratings(fresh(), each).name for each in orders]
    first, *others = (figures(studies.get_results(name)) for name in names)
    assert others == [first, first]
    first, *others = map(studies.get_agreement, names)
    assert others == [first, first]


def test_results_do_not_depend_on_the_order_of_variants_or_of_a_pairs_sides(lab, create):
    studies, found = lab.admin.studies, []
    for variants, baseline in zip(permutations(QUALITY), cycle(QUALITY)):
        name = create(["preference", "fluency"], variants=variants, baseline=baseline)
        studies.import_ratings(name, noisy_ratings())
        found.append(figures(studies.get_results(name, "vendor-poor")))
    assert all(found[0])
    assert found == [found[0]] * len(found)


def test_a_slip_in_an_invitation_makes_no_second_rater(lab, one_item):
    studies, study = lab.admin.studies, one_item()
    studies.invite_rater(study, "ann")
    with refused("INVALID_ARGUMENT", "'Ann' is spelled 'ann' in the study"):
        studies.invite_rater(study, "Ann")
    assert [each.rater for each in studies.get(study).raters] == ["ann"]


def test_a_run_and_ratings_are_not_deleted_by_accident(lab, one_item):
    study = one_item()
    rate_all(lab.rater(study, "ann"), study)
    with refused("FAILED_PRECONDITION", "is used by the study"):
        lab.admin.evaluator.delete_run("first")
    with refused("FAILED_PRECONDITION", "has ratings"):
        lab.admin.studies.delete(study)
    lab.admin.studies.delete(study, force=True)
    with refused("NOT_FOUND", "the studies are"):
        lab.admin.studies.get(study)


async def test_the_async_client_does_the_same(lab, one_item):
    study, address = one_item(), lab.server.address
    async with AsyncClient(address, Credentials(lab.admin_key)) as admin:
        key = await admin.studies.invite_rater(study, "async")
        async with AsyncClient(address, Credentials(key.secret)) as rater:
            (item,) = (await rater.rating.lease_items(study)).assignments
            await rater.rating.submit_rating(study, item, {"fluency": 4})
        row = {"item": 1, "rater": "other", "criterion": "fluency", "score": 4}
        assert (await admin.studies.import_ratings(study, [row])).rating_count == 2


def test_twenty_raters_lose_and_double_nothing_when_the_server_is_killed(lab, create, tmp_path):
    study, address = create(), f"unix:{tmp_path}/socket"
    keys = {f"r{n}": lab.admin.studies.invite_rater(study, f"r{n}").secret for n in range(20)}
    acknowledged, deadline = [], time.monotonic() + 2 * PATIENCE_SECONDS

    def patiently(call, *arguments):
        while True:
            try:
                return call(*arguments)
            except SteerlineError as error:
                if error.code.name != "UNAVAILABLE" or time.monotonic() > deadline:
                    raise
            time.sleep(0.05)

    def work(name):
        with Client(address, Credentials(keys[name])) as client:
            while items := patiently(client.rating.lease_items, study).assignments:
                score = 1 + items[0].number % 5
                patiently(client.rating.submit_rating, study, items[0], {"fluency": score})
                acknowledged.append((name, items[0].material.prompt, str(score)))

    def server():
        return serving("--only=evaluator", f"--listen={address}", STEERLINE_DATABASE=lab.database)

    with ThreadPoolExecutor(len(keys)) as pool:
        with server() as doomed:
            working = [pool.submit(work, name) for name in keys]
            wait_until(lambda: len(acknowledged) > 60)
            doomed.process.kill()
        assert len(acknowledged) < 3 * (3 * PROMPTS - 1)
        with server():
            assert [each.exception() for each in working] == [None] * len(keys)
    items = list(lab.admin.studies.list_items(study, history=True))
    assert {(len(i.ratings), len({r.rater for r in i.ratings})) for i in items} == {(3, 3)}
    stored = [
        (rating.rater, item.material.prompt, rating.judgement.answers[0].value)
        for item in items
        for rating in item.ratings
    ]
    assert sorted(stored) == sorted(acknowledged)
